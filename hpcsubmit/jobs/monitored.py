"""How job scripts start the monitor: `python -m hpcsubmit.jobs.monitored [LOG COMMAND...]`.

It loads no command line, since a job may run many short tasks. With no arguments it only shows that it can be run.
"""

import gc
import os
import sys


def main(log: str, *argv: str) -> int:
    gc.disable()  # modules are no garbage, so the collector need not walk them now, later or at the exit
    try:
        from pathlib import Path

        from hpcsubmit.monitor.command import monitor_command
    except Exception:  # psutil may have been built for another system than this node's
        import signal

        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    gc.freeze()
    gc.enable()
    # Slurm signals a job's processes one by one, so this one's turn may come after the command has ended.
    return monitor_command(argv, log=Path(log), adopt_orphans=True, ignore_later_signals=True).exit_status


if __name__ == "__main__" and sys.argv[1:]:
    sys.exit(main(*sys.argv[1:]))
