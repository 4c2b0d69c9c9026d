"""hpcsubmit render."""

import sys
from pathlib import Path

import click

from hpcsubmit.cli import options
from hpcsubmit.jobs.job import Job
from hpcsubmit.jobs.selection import Selection
from hpcsubmit.jobs.standalone import first_shards, only_job, render_directives, render_job
from hpcsubmit.lint.before_jobs import lint_jobs
from hpcsubmit.lint.output.text import tell
from hpcsubmit.system.files import make_folder, shown, write_atomically
from hpcsubmit.system.terminal import say
from hpcsubmit.wdl.faults import stops
from hpcsubmit.wdl.loader import Module


@click.command("render")
@options.selection
@options.call
@click.option("-o", "--output", type=options.FOLDER, metavar="DIR", help="Write every call's script here.")
@click.option("--dir", "work", type=options.FOLDER, metavar="DIR", help="Where the job makes its work folder.")
@click.option("--directives", is_flag=True, help="Print only the directives, for a script of your own.")
def command(selection: Selection, output: Path | None, work: Path | None, directives: bool) -> None:
    """Print the complete job script of a task or call.

    With inputs missing it is a draft, which has every known directive and stops at its first statement.
    What lint finds in the call goes to stderr.

    \b
    Examples:
      hpcsubmit render align.wdl reads=a.fastq > job.sh
      hpcsubmit render flow.wdl --call align --scheduler lsf
      hpcsubmit render flow.wdl -i inputs.json -o scripts
      hpcsubmit render align.wdl --directives
    """
    analysis = selection.analyse()
    analysis.warn_of_gaps()
    jobs = first_shards(selection, analysis) if output else [only_job(selection, analysis)]
    results = [render_directives(job) if directives else render_job(job, work) for job in jobs]
    _tell_findings(jobs, analysis.module)
    for rendered in results:
        for note in rendered.notes:
            say(f"{rendered.call}: {note}", "note")
        if rendered.missing:
            say(f"{rendered.call}: this is a draft; it needs {', '.join(rendered.missing)}", "warning")
        if output:
            make_folder(output)
            write_atomically(path := output / f"{rendered.call}.sh", rendered.script, 0 if directives else 0o111)
            print(shown(path))
        else:
            sys.stdout.write(rendered.script)


def _tell_findings(jobs: list[Job], module: Module) -> None:
    """Print lint's errors and warnings, but not those in the file's other tasks. They do not stop the script."""
    calls = [job.call for job in jobs]
    for finding in lint_jobs(jobs, module).findings:
        if finding.calls or stops(finding.place, module, calls):
            tell(finding)
