"""hpcsubmit status."""

import sys
from pathlib import Path

import click

from hpcsubmit.cli import options
from hpcsubmit.runs.status import Status
from hpcsubmit.system.terminal import say


@click.command("status")
@click.argument("run", type=options.FOLDER)
@options.formats()
def command(run: Path, format: str) -> None:
    """Show how a run is doing. Exits 1 if a job has failed.

    When the last job of `submit` has ended, its outputs are gathered into results.jsonl.

    \b
    Examples:
      hpcsubmit status run1
      hpcsubmit status run1 --format json
    """
    status = Status(run)
    for problem in status.problems:
        say(problem, "warning")
    if format == "json":
        options.print_json(status.data())
    else:
        print(status.text())
    sys.exit(int(status.failed))
