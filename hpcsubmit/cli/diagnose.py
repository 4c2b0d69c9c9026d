"""hpcsubmit diagnose."""

from pathlib import Path

import click

from hpcsubmit.cli import options
from hpcsubmit.diagnose.verdict import diagnose


@click.command("diagnose")
@click.argument("folder", type=options.FOLDER, metavar="DIR")
@options.formats()
def command(folder: Path, format: str) -> None:
    """Say why jobs failed, in a folder of hpcsubmit, Cromwell, Caper or miniwdl. Exits 1 if one did.

    \b
    Examples:
      hpcsubmit diagnose run1
      hpcsubmit diagnose cromwell-executions/hic
    """
    options.conclude(diagnose(folder), format)
