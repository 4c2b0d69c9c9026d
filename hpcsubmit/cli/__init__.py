"""The command line. Each command is a module, imported on use; errors become messages here and nowhere else."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from hpcsubmit import __version__

# The summaries are here so that --help imports no command.
COMMANDS = {
    "Check": {
        "lint": "Check WDL files and job scripts, offline.",
        "show": "List what each call asks for.",
        "explain": "Explain a lint rule.",
        "images": "Inspect, lock and pull container images.",
        "preflight": "Check a workflow on the cluster itself.",
        "plan": "Find a workflow's peak needs and its best allocation.",
    },
    "Run": {
        "render": "Print the job script of a task or call.",
        "submit": "Submit one task, once or for each row of a sheet.",
        "run": "Run a whole workflow, or a cohort.",
        "status": "Show how a run is doing, or list the runs.",
        "logs": "Show or follow what a call wrote.",
        "clean": "Free the intermediate files of a run.",
        "cancel": "Cancel a run's jobs.",
    },
    "Measure": {
        "monitor": "Run a command and measure what it uses.",
        "report": "Compare what a run asked for with what it used.",
        "learn": "Size future jobs by what earlier ones used.",
        "diagnose": "Say why jobs failed.",
    },
    "Set up": {
        "site": "List, show, check and detect site files.",
        "engine": "Write the configuration for Cromwell, Caper or miniwdl.",
    },
}
_NAMES = [name for group in COMMANDS.values() for name in group]
# New objects between two passes of the cycle collector. Long-lived commands must free theirs; `plan` keeps nearly all.
_COLLECT_AFTER = dict.fromkeys(("monitor", "run", "status"), 50_000) | {"submit": 500_000, "plan": 20_000_000}


class _LazyGroup(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """As a process. The cycle collector would walk modules and syntax trees again and again, and once at exit."""
        gc.set_threshold(_COLLECT_AFTER.get("".join(sys.argv[1:2]), 1_000_000))
        atexit.register(gc.freeze)
        return super().__call__(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*_NAMES, "hook"):
            if ctx.resilient_parsing:
                return None
            from hpcsubmit.model.words import suggestion

            ctx.fail(f"there is no command `{cmd_name}`; {suggestion(cmd_name, _NAMES)}")
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), summary) for name, summary in group.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from hpcsubmit.model.errors import HpcsubmitError, InputError
        from hpcsubmit.system.recursion import deep_recursion
        from hpcsubmit.system.terminal import complain

        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="surrogateescape")
        try:
            with deep_recursion():
                return super().invoke(ctx)
        except HpcsubmitError as error:
            failure = error
        except KeyboardInterrupt:
            sys.exit(130)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("HPCSUBMIT_DEBUG"):
                raise
            if isinstance(error, OSError) and error.strerror:
                failure = InputError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
            else:
                failure = InputError(
                    f"internal error: {error!r}", help="please report it; HPCSUBMIT_DEBUG=1 shows where"
                )
        complain(failure)
        sys.exit(failure.exit_code)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="hpcsubmit", message="%(prog)s %(version)s")
def main() -> None:
    """Check a WDL workflow against a cluster, write its job scripts, submit them and measure them.

    \b
    Examples:
      hpcsubmit lint workflow.wdl --site lab.toml
      hpcsubmit render task.wdl reads=a.fastq > job.sh
    """
