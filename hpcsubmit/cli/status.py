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

    \b
    Examples:
      hpcsubmit status run1
      hpcsubmit status run1 --format json
    """
    status = Status(run)
    if status.problem:
        say(f"the scheduler could not be asked: {status.problem}", "warning")
    if format == "json":
        options.print_json(status.data())
    else:
        print(status.text())
    sys.exit(int(status.failed))
