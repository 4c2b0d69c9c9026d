"""One probe job through the person's own Cromwell or Caper backend: its submit, check-alive and kill commands."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hpcsubmit.engines.base import Engine, Prediction
from hpcsubmit.engines.watch_checks import WAITS
from hpcsubmit.failures import signature_in
from hpcsubmit.jobs.job import Job
from hpcsubmit.model.finding import Severity
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import format_seconds
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.preflight.checklist import Check, Checks, failed, passed, unchecked
from hpcsubmit.schedulers.client import Client, SchedulerError
from hpcsubmit.shell.quoting import quote
from hpcsubmit.system import process
from hpcsubmit.system.files import read_ends

FAULT = "backend-fault"
# The job notes its node, and waits to be killed. A scheduler may run a copy of it, and a container has other paths.
_SCRIPT = '#!/bin/bash\necho "$HOSTNAME" >%s/started || echo "$HOSTNAME" >"${0%%/*}/started"\nsleep 600\n'
# A predicted command has `/NAME` for each value that Cromwell provides.
_PROVIDED = lazy_re(r"(?:(?<![\w./-])|(?<=\s-\w))/((?:docker_)?(?:cwd|out|err|script)|job_shell|docker_cid)\b")
_QUERIES = ("squeue", "sacct", "scontrol", "qstat", "qacct", "qselect", "bjobs", "bhist")
# What Caper 2.3 has built in. On Slurm it asks three times, over a minute, before it calls a job gone.
_CAPERS = {
    "slurm": ("squeue --noheader -j ${job_id} --format=%i | grep ${job_id}", "scancel", "Submitted batch job ([0-9]+)"),
    "sge": ("qstat -j ${job_id}", "qdel", "([0-9]+)"),
    "pbs": ("qstat ${job_id}", "qdel", "([0-9]+)"),
    "lsf": ("bjobs ${job_id}", "bkill", "Job <([0-9]+)>"),
}
# A check-alive that waits this long for a silent scheduler has not called the job gone.
_PATIENT_SECONDS = 5


@dataclass
class BackendProbe:
    """The probe of one backend. `folder` is an empty one under the engine's root."""

    engine: Engine
    client: Client
    folder: Path
    timeout: float
    max_wait: float

    def checks(self, jobs: Sequence[Job], may_pull: bool) -> Checks:
        """Send the smallest of these calls' requests, with a script that only waits."""
        predictions = [self.engine.predict(job.call) for job in jobs]
        usable = [each for each in predictions if each.submission and each.code and UNKNOWN not in each.code]
        if not usable:
            why = next((each.unchecked for each in predictions if each.unchecked), "")
            if why or any(each.submission for each in predictions):  # otherwise hpcsubmit writes its jobs
                yield unchecked("backend", why or "its submit command needs values that are not known yet")
            return
        chosen = min(usable, key=_size)
        if "docker://" in chosen.code and not may_pull:
            yield unchecked("backend", "its submit command would pull an image; add --online")
        elif chosen.command and WAITS.search(" ".join(chosen.command.words)):
            yield unchecked("backend", "its submit command waits for the job's end, so there is no job to watch")
        elif (scheduler := chosen.command and chosen.command.scheduler) != self.client.scheduler.name:
            yield unchecked("backend", f"it submits to {scheduler}, and the site has {self.client.scheduler.title}")
        else:
            try:
                yield from self._send(chosen)
            except SchedulerError as error:
                yield unchecked("backend", error.message)

    def _send(self, prediction: Prediction) -> Checks:
        config = self._config(prediction)
        before, job_id = self._queued(), ""
        try:
            result = self._shell(self._filled(prediction.code), self.timeout)
            if not result.ok:
                known = signature_in(result.complaint)
                rule, help = (known.rule, known.help) if known else (FAULT, "")
                yield failed("submit", rule, f"the backend's submit command fails: {result.complaint}", help)
            elif job_id := _job_id(str(config.get("job-id-regex", "")), result.stdout):
                yield passed("submit", f"queued job {job_id}")
                in_docker = "/docker_" in prediction.code and "kill-docker" in config
                yield from self._watch(job_id, config, "kill-docker" if in_docker else "kill")
            else:
                message = f"`job-id-regex` finds no id in what the submit command printed: {result.stdout.strip()!r}"
                yield failed("submit", FAULT, message, "Cromwell would fail each call after its job is queued")
        finally:
            with suppress(SchedulerError):
                printed = set(re.findall(r"\d+", read_ends(self.folder / "printed", 1 << 16)))
                self.client.cancel([job for job in self._queued() - before if job.partition(".")[0] in printed])

    def _watch(self, job_id: str, config: Mapping[str, object], kill_key: str) -> Checks:
        def command(key: str) -> str:
            text = re.sub(r"\$\{\s*job_id\s*}", lambda _: job_id, str(config.get(key, "")))
            return re.sub(r"\$\{\s*job_shell\s*}", "/bin/bash", text)

        check, started = command("check-alive"), self.folder / "execution/started"
        # Without that setting, Cromwell runs check-alive only after a restart.
        severity: Severity = "warning" if "exit-code-timeout-seconds" in config else "note"
        self._until(lambda: started.exists() or not self._is_queued(job_id), self.max_wait)
        if not self._is_queued(job_id):
            said = " ".join(read_ends(log, 300) for log in self.folder.glob("execution/std*")).strip()
            message = f"job {job_id} ended without running Cromwell's script: {said or 'it left no log'}"
            yield failed("job", "cannot-start", message, "check how the submit command starts ${script}")
            return
        if started.exists():
            yield passed("job", f"runs on {read_ends(started, 256).strip()}")
        else:
            yield unchecked("job", f"it did not start in {format_seconds(self.max_wait)}; --max-wait allows more")
        if check:
            yield from self._while_alive(check, severity)
        if not (kill := command(kill_key)):
            return  # lint says so
        killed = self._shell(kill, self.timeout)
        if not self._until(lambda: not self._is_queued(job_id), self.timeout if killed.ok else 0):
            said = "" if killed.ok else f": {killed.complaint}"
            message = f"`{kill_key}` leaves the job in the queue{said}"
            yield failed(kill_key, FAULT, message, "jobs would go on after their workflow is aborted")
            return
        yield passed(kill_key, "the job has left the queue")
        if check and self._shell(check, self.timeout, without=("sleep",)).ok:
            message = (
                "`check-alive` still succeeds for a job that has ended, so Cromwell learns of a kill late or never"
            )
            help = "make it fail for any job that is neither waiting nor running"
            yield failed("check-alive, of an ended job", "dead-job-awaited", message, help, None, severity)
        elif check:
            yield passed("check-alive, of an ended job", "fails")

    def _while_alive(self, check: str, severity: Severity) -> Checks:
        if not (alive := self._shell(check, self.timeout)).ok:
            message = f"`check-alive` fails for a job that is in the queue: {alive.complaint}"
            help = "Cromwell would give up healthy jobs, with code 79"
            yield failed("check-alive", FAULT, message, help, None, "error" if severity == "warning" else "warning")
            return
        yield passed("check-alive", "finds the job")
        yield self._while_silent(check, severity)

    def _while_silent(self, check: str, severity: Severity) -> Check:
        subject = "check-alive, with no answer"
        if any(re.search(rf"/{program}\b", check) for program in _QUERIES):
            return unchecked(subject, "it names the scheduler's command by its path")
        if self._shell(check, _PATIENT_SECONDS, without=(*_QUERIES, "sleep")).status in (0, None):
            return passed(subject, "keeps the job alive")
        message = "`check-alive` calls a job gone whenever the scheduler does not answer"
        help = "Cromwell then fails a healthy job with code 79; let it fail only if the query works and lacks the job"
        return failed(subject, FAULT, message, help, None, severity)

    def _config(self, prediction: Prediction) -> Mapping[str, object]:
        built_in = {}
        if self.engine.name == "caper" and prediction.submission:
            check, kill, pattern = _CAPERS.get(prediction.submission.scheduler, _CAPERS["pbs"])
            built_in = {"check-alive": check, "kill": f"{kill} ${{job_id}}", "job-id-regex": pattern}
        return {**built_in, **self.engine.config}

    def _filled(self, code: str) -> str:
        """Write the script, and return the submit command with real paths."""
        script = self.folder / "execution/script"
        script.parent.mkdir()
        script.write_text(_SCRIPT % quote(script.parent))
        script.chmod(0o755)
        if self.engine.name == "caper" and "submit" not in self.engine.config:
            code = re.sub(r"\b(sbatch|qsub|bsub) ", r"\1 -o /out -e /err ", code, count=1)  # the model leaves them out
        inside = f"{self.engine.config.get('dockerRoot', '/cromwell-executions')}/{self.folder.name}"
        values = {"job_shell": "/bin/bash", "docker_cid": f"{script.parent}/docker_cid"}
        for prefix, top in (("", self.folder), ("docker_", inside)):
            files = {"cwd": "", "out": "/execution/stdout", "err": "/execution/stderr", "script": "/execution/script"}
            values |= {f"{prefix}{name}": f"{top}{rest}" for name, rest in files.items()}
        filled = _PROVIDED.sub(lambda found: values[found[1]], code)
        # What it prints is kept, so that the job is cancelled even if the command is cut short.
        return f"set -o pipefail; (set +o pipefail\n{filled}\n) | tee printed"

    def _shell(self, code: str, timeout: float, without: Sequence[str] = ()) -> process.Result:
        """Run a command as Cromwell does. The programs in `without` fail as a silent scheduler's do, or do not wait."""
        stand_ins = self.folder / f"bin-{len(without)}"
        stand_ins.mkdir(exist_ok=True)
        for name in without:
            body = "exit 0" if name == "sleep" else f'echo "{name}: error: Socket timed out" >&2; exit 1'
            (stand_ins / name).write_text(f"#!/bin/sh\n{body}\n")
            (stand_ins / name).chmod(0o755)
        env = {**os.environ, "PATH": f"{stand_ins}:{os.environ.get('PATH', '')}"}
        return process.run(["bash", "-c", code], timeout=timeout, cwd=self.folder, env=env)._replace(program="it")

    def _queued(self) -> set[str]:
        return {entry.id for entry in self.client.queue((), everything=True)}

    def _is_queued(self, job_id: str) -> bool:
        return job_id.partition(".")[0] in {job.partition(".")[0] for job in self._queued()}

    def _until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline, pause = time.monotonic() + seconds, 0.5
        while not (met := condition()) and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(10, pause * 1.5)
        return met


def _size(prediction: Prediction) -> tuple[bool, int, int, int]:
    assert prediction.submission
    flags = prediction.submission.flags
    return "docker://" in prediction.code, flags.gpus, flags.cpu or 1, flags.memory_mib or 0


def _job_id(pattern: str, printed: str) -> str:
    import regex

    with suppress(regex.error, IndexError):
        return (found[1] or "").strip() if (found := regex.search(pattern, printed)) else ""
    return ""
