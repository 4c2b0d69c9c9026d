"""hpcsubmit submit."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from hpcsubmit.cli import options
from hpcsubmit.dispatch.packing import Packing
from hpcsubmit.dispatch.states import State
from hpcsubmit.jobs.selection import Selection
from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.runs.downloads import with_urls
from hpcsubmit.runs.notice import notify
from hpcsubmit.runs.results import gather, raise_for_failed_rows
from hpcsubmit.runs.submit import Submit
from hpcsubmit.runs.submitted import Submitted
from hpcsubmit.system.files import shown
from hpcsubmit.system.terminal import say


def _chunk(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and int(text)):
        raise ValueError(f"{text} is neither a number above zero nor auto")
    return text if text == "auto" else int(text)


@click.command("submit")
@options.selection
@options.call
@click.option("--each", "sheet", type=options.FILE, metavar="SHEET", help="One task for each row of a sheet.")
@options.running
@click.option("--wait", is_flag=True, help="Wait for the end, then print the outputs as JSON.")
@click.option("--dry-run", is_flag=True, help="Print the scripts, and send nothing.")
@click.option("--resume", is_flag=True, help="Submit only the rows that are neither done nor queued.")
@click.option("--chunk", type=_chunk, metavar="N|auto", help="Rows per job. Default: as many as --workers.")
@click.option("--workers", type=options.POSITIVE, default=1, metavar="K", help="Rows at a time within a job.")
@click.option("--max-running", type=options.POSITIVE, metavar="N", help="The most jobs that run at once.")
@click.option(
    "--from", "earlier", type=options.FOLDER, metavar="RUN", help="An earlier run, whose times --chunk auto uses."
)
def command(
    selection: Selection,
    wait: bool,
    dry_run: bool,
    chunk: int | str | None,
    workers: int,
    max_running: int | None,
    earlier: Path | None,
    **settings: Any,
) -> None:
    """Submit one task, once or for each row of a sheet.

    It lints first, and stops on errors. Rows go out as job arrays. Without --wait it prints the run's folder.

    \b
    Examples:
      hpcsubmit submit task.wdl reads=a.fastq --wait
      hpcsubmit submit task.wdl --each samples.csv --chunk auto --dir run1
      hpcsubmit submit task.wdl --each samples.csv --dir run1 --resume
    """
    measured = None
    if earlier:
        from hpcsubmit.report.measurements import longest_seconds

        measured = longest_seconds(earlier)
    packing = Packing(None if chunk == "auto" else int(chunk or workers), workers, max_running, measured)
    submitted = Submitted.now(selection, {"sheet": settings["sheet"]})
    with submitted.in_force(), with_urls(selection.setup, settings["folder"], is_dry=dry_run):
        _submit(Submit(submitted, packing=packing, **settings), wait, dry_run)


def _submit(submit: Submit, wait: bool, dry_run: bool) -> None:
    submit.prepare()
    if dry_run:
        sys.stdout.writelines(submit.dry_run())
        return
    try:
        run = submit.submit(wait)
    except KeyboardInterrupt:
        say(f"submitted jobs go on; use --resume, `status` or `cancel` with {shown(submit.run.folder)}", "note")
        raise
    if not wait:
        print(shown(run.folder))
        return
    results = gather(run, submit.task)
    state = State.DONE
    if any(row["state"] != State.DONE for row in results):
        state = State.CANCELLED if run.cancelled else State.FAILED
    if submit.sheet:
        notify(run, state, rows=results)
    else:
        notify(run, state, results[0]["error"] if results[0]["state"] == State.FAILED else "")
    if submit.sheet or results[0]["outputs"] is not None:
        print(json.dumps(results if submit.sheet else results[0]["outputs"], indent=2))
    try:
        raise_for_failed_rows(results)
    except HpcsubmitError:
        from hpcsubmit.diagnose.verdict import explain_failure

        explain_failure(run.folder)
        raise
