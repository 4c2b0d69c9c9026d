"""hpcsubmit status."""

import sys
from pathlib import Path

import click

from hpcsubmit.cli import options
from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.runs.status import Status
from hpcsubmit.system.files import shown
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
    if status.problem:
        say(f"the scheduler could not be asked: {status.problem}", "warning")
    if format == "json":
        options.print_json(status.data())
    else:
        print(status.text())
    try:
        if results := status.gather_results():
            say(f"the results are in {shown(results)}")
    except (HpcsubmitError, OSError) as error:
        say(f"the results were not gathered: {error}", "warning")
    sys.exit(int(status.failed))
