"""miniwdl's container backend `hpcsubmit`. miniwdl imports every backend that is installed, so this imports little."""

from __future__ import annotations

import logging
import re
import resource
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from WDL import Error, Value
from WDL._util import TerminationSignalFlag
from WDL.runtime import config
from WDL.runtime.error import Interrupted, Terminated

from hpcsubmit.backends.miniwdl.paths import HostPathsContainer
from hpcsubmit.dispatch.states import Cause

if TYPE_CHECKING:
    from hpcsubmit.backends.miniwdl.batcher import TaskBatcher
    from hpcsubmit.backends.miniwdl.call_job import CallJob

SECTION = "hpcsubmit"

# By the folder of the outermost workflow.
BATCHERS: dict[Path, TaskBatcher] = {}
_batchers_lock = threading.Lock()


class ClusterContainer(HostPathsContainer):
    """A task of miniwdl's that runs as a job."""

    job: CallJob

    @classmethod
    def global_init(cls, cfg: config.Loader, logger: logging.Logger) -> None:
        # Each waiting task holds its log open.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))

    @classmethod
    def detect_resource_limits(cls, cfg: config.Loader, logger: logging.Logger) -> dict[str, int]:
        """Returns no limits, since a request that is too large must fail and not be trimmed."""
        return {"cpu": 1 << 20, "mem_bytes": 1 << 60}

    def process_runtime(self, logger: logging.Logger, runtime_eval: dict[str, Value.Base]) -> None:
        values = {key: value.json for key, value in runtime_eval.items()}
        with _as_miniwdl_error():
            if not hasattr(self, "job"):
                self.job = _job_for(self.cfg, Path(self.host_dir), logger)
            self.job.ask_for(values)
        codes = self.job.request.return_codes.value
        # Each retry is decided in `_run`, and is an interruption to miniwdl.
        self.runtime_values |= values | {"maxRetries": 0, "preemptible": 1 << 30, "env": {}}
        self.runtime_values["returnCodes"] = [0] if codes is None else list(codes) or "*"
        self._show_request()

    def _show_request(self) -> None:
        """Makes the request known to `task.cpu` and similar."""
        job = self.job
        placement = job.batcher.dispatcher.setup.placement_for(job.request, job.call)
        self.runtime_values |= {
            "cpu": placement.cpu,
            "memory_reservation": (placement.memory_mib or 0) << 20,
            "gpus": placement.gpus,
            "docker": job.request.container.value,
        }

    def _run(self, logger: logging.Logger, terminating: Callable[[], bool], command: str) -> int:
        from hpcsubmit.shell.quoting import quote

        job = self.job
        self.link_inputs()
        exports = [f"export {name}={quote(value)}" for name, value in self.runtime_values["env"].items()]
        with self.task_running_context(), _as_miniwdl_error():
            ending = job.run("\n".join([*exports, command.strip(), ""]), self.input_path_map)
        if ending is None:
            raise Terminated(quiet=True)
        if ending.cause == Cause.OK:
            return ending.exit_code or 0
        self.last_exit_code = ending.exit_code
        if job.tries_again():
            self._show_request()
            raise Interrupted(str(ending))
        if ending.cause == Cause.EXIT and ending.exit_code and not self.success_exit_code(ending.exit_code):
            return ending.exit_code
        raise Error.RuntimeError(f"hpcsubmit: {job.call}: {ending}")


@contextmanager
def _as_miniwdl_error() -> Iterator[None]:
    from hpcsubmit.model.errors import HpcsubmitError

    try:
        yield
    except HpcsubmitError as error:
        raise Error.RuntimeError(f"hpcsubmit: {error}" + (f" ({error.help})" if error.help else "")) from None


def _job_for(cfg: config.Loader, folder: Path, logger: logging.Logger) -> CallJob:
    """The logger names the call: `wdl.w:flow.w:call-inner.t:call-sort-07` is flow.inner.sort."""
    from hpcsubmit.backends.miniwdl.call_job import CallJob

    call = ".".join(re.findall(r"\b[wt]:(?:call-)?(\w+)", logger.name))
    # Each workflow's folder has a log, and the outermost one is the run's.
    depth = len(re.findall(r"\bw:", logger.name))
    workflows = [path for path in folder.parents if (path / "workflow.log").exists()][:depth]
    with _batchers_lock:
        known = [batcher for top, batcher in BATCHERS.items() if folder.is_relative_to(top)]
        batcher = known[0] if known else _start_batcher(cfg, workflows[-1] if workflows else folder, call, logger)
    return CallJob(batcher, call, folder, scattered=bool(re.search(r":call-\w+-\d", logger.name)))


def _start_batcher(cfg: config.Loader, top: Path, call: str, logger: logging.Logger) -> TaskBatcher:
    """miniwdl's own run folder becomes ours too."""
    from hpcsubmit.backends.miniwdl.batcher import TaskBatcher
    from hpcsubmit.dispatch.dispatcher import Dispatcher
    from hpcsubmit.dispatch.journal import Run
    from hpcsubmit.sites.setup import Setup

    def option(key: str) -> str | None:
        return (cfg.get(SECTION, key) or None) if cfg.has_option(SECTION, key) else None

    setup = Setup.load(Path(), option("config"), option("site"), option("scheduler"))
    run = Run.create(top, setup, kind="workflow", name=call.partition(".")[0])
    run.record_owner()
    notes = logging.getLogger("wdl.hpcsubmit")
    batcher = BATCHERS[top] = TaskBatcher(Dispatcher(run, tell=lambda message: notes.log(25, message)))
    with TerminationSignalFlag(logger) as terminating:
        threading.Thread(target=batcher.serve, args=(terminating,), name="hpcsubmit", daemon=True).start()
    return batcher
