"""What miniwdl would send through its miniwdl-slurm plug-in."""

import json
import math
import os
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from hpcsubmit.engines.base import BadConfigError, Engine, Objection, Prediction, Settings
from hpcsubmit.engines.ini import read_ini
from hpcsubmit.engines.submit_template import image_of
from hpcsubmit.model.source import Place
from hpcsubmit.model.units import MIB, as_number, parse_size
from hpcsubmit.model.words import UNKNOWN, nearest
from hpcsubmit.schedulers.submit_command import SubmitCommand
from hpcsubmit.shell.parser import passes_gpu
from hpcsubmit.wdl.calls import Call, InputFile
from hpcsubmit.wdl.loader import Module
from hpcsubmit.wdl.miniwdl_refusals import MiniwdlReader
from hpcsubmit.wdl.values import as_json, as_text

# The sections that bear on a submission, and their keys.
_KEYS = {
    "slurm": "extra_args",
    "singularity": "exe run_options image_cache",
    "scheduler": "task_concurrency download_concurrency subworkflow_concurrency call_concurrency container_backend"
    " fail_fast scatter_tag_max",
    "task_runtime": "cpu_max memory_max memory_limit_multiplier defaults download_defaults as_user placeholder_regex"
    " command_shell command_preamble env allow_privileged old_command_dedent",
}
_RUN_OPTIONS = ("--containall", "--no-mount", "hostfs", "--fakeroot")


def _written(value: Any) -> str:
    return "None" if value is None else json.dumps(as_json(value))


def _whole(value: Any) -> int:
    if (number := as_number(value)) is None or number.denominator != 1:
        raise ValueError("it takes only a whole number")
    return int(number)


def _bytes(value: Any) -> int:
    if not re.fullmatch(r"[\d.]+ *([KMGT]i?B?|B)?", as_text(value).strip()):
        raise ValueError('it takes only a size such as "4 GB" or "4 GiB", with these capitals')
    return parse_size(value, decimal=True)


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("it takes only true or false; a count goes in `gpuCount`")
    return value


def _words(text: str) -> list[str]:
    """miniwdl fills in environment variables, which may be others when it runs."""
    return [re.sub(r"\$.*", UNKNOWN, word) for word in shlex.split(text)]


def _cores(value: Any) -> int:
    if (number := as_number(value)) is None:
        raise ValueError("it takes only a number")
    return max(1, math.ceil(number))


class MiniwdlSlurm(Engine):
    """miniwdl with its Slurm plug-in."""

    name, title = "miniwdl-slurm", "miniwdl-slurm"
    reads = {  # noqa: RUF012
        "cpu": "cpu",
        "memory_mib": "memory",
        "time_minutes": "time_minutes",
        "gpus": "gpuCount",
        "queue": "slurm_partition",
        "container": "docker",
    }
    keys = frozenset(reads.values())

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._reader = MiniwdlReader()
        self._sections = read_ini(self.source)
        for section in self._sections.keys() - _KEYS:
            for close in nearest(section, _KEYS):
                place = self.source.place_of(f"[{section}]")
                self.unknown_keys.append(Objection(f"miniwdl ignores [{section}]", f"did you mean [{close}]?", place))
        for section, known in _KEYS.items():
            for key in known.split():
                if (text := os.environ.get(f"MINIWDL__{section}__{key}".upper())) is not None:
                    self._sections.setdefault(section, {})[key] = text
            for key in self._sections.get(section, {}).keys() - known.split():
                help = "".join(f"did you mean `{close}`?" for close in nearest(key, known.split())) or "remove it"
                place = self.source.place_of(f"[{section}]", key)
                self.unknown_keys.append(Objection(f"miniwdl ignores `{key}` in [{section}]", help, place))
        self.fingerprint = repr(self._sections)
        self._backend = settings.backend or self._setting("scheduler", "container_backend", str, "slurm_singularity")
        if self._backend == "slurm_singularity" and "extra_args" not in self._sections.get("slurm", ["extra_args"]):
            message = "miniwdl-slurm fails on a [slurm] section with no `extra_args`"
            self.faults.append(
                Objection(message, "add the key, or remove the section", self.source.place_of("[slurm]"))
            )
        if not self._backend.isidentifier():
            place = self.source.place_of("[scheduler]", "container_backend")
            self.faults.append(Objection(f"miniwdl has no backend {self._backend!r}", "write its name alone", place))
        self._defaults = self._setting("task_runtime", "defaults", lambda text: dict(json.loads(text)), {})
        self._extra = self._setting("slurm", "extra_args", _words, [])
        self._cpu_max = self._setting("task_runtime", "cpu_max", int, 0)
        self._memory_max = self._setting("task_runtime", "memory_max", lambda text: parse_size(text, decimal=True), 0)
        self._options = self._setting("singularity", "run_options", lambda text: list(json.loads(text)), _RUN_OPTIONS)
        self._limit = self._setting("scheduler", "task_concurrency", int, 0) or None

    def _setting(self, section: str, key: str, read: Callable[[str], Any], default: Any) -> Any:
        if (text := self._sections.get(section, {}).get(key)) is None:
            return default
        try:
            return read(text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text)
        except (ValueError, TypeError) as error:
            raise BadConfigError(
                f"`{key}` cannot be read: {error}", self.source.place_of(f"[{section}]", key)
            ) from None

    def predict(self, call: Call) -> Prediction:
        if self._backend != "slurm_singularity":
            ours = self._backend == "hpcsubmit"
            return Prediction(unchecked="" if ours else f"its backend is `{self._backend}`, not `slurm_singularity`")
        objections = []

        def value(key: str, read: Callable[[Any], Any] = as_text) -> Any:
            attribute = call.attribute(key)
            if attribute and attribute.unknown:
                return UNKNOWN
            data = attribute.value if attribute else self._defaults.get(key)
            try:
                # A key whose value is null is still read: as "" where text is wanted.
                return read(data) if attribute or data is not None else None
            except ValueError as error:
                place = attribute.origin.place if attribute else self.source.place_of("defaults", key)
                objections.append(
                    Objection(f"miniwdl refuses `{key}: {_written(data)}`: {error}", self.use_hpcsubmit_advice, place)
                )
                return UNKNOWN

        def capped(amount: int, cap: int) -> int:
            return min(amount, cap) if cap > 0 else amount

        refused_gpu = value("gpu", _boolean) == UNKNOWN
        gpus, kind = value("gpuCount", lambda data: max(1, _whole(data))), value("gpuType")
        gpus = gpus or (UNKNOWN if refused_gpu else None)
        flags = {
            "--gres": gpus and ":".join(str(part) for part in ("gpu", kind, gpus) if part is not None),
            "--account": (gpus and value("slurm_account_gpu")) or value("slurm_account"),
            "--partition": (gpus and value("slurm_partition_gpu")) or value("slurm_partition"),
            "--qos": (gpus and value("slurm_qos_gpu")) or value("slurm_qos"),
            "--cpus-per-task": value("cpu", lambda data: capped(_cores(data), self._cpu_max)),
            "--mem": value("memory", lambda data: f"{round(capped(_bytes(data), self._memory_max) / MIB)}M"),
            "--time": value("time_minutes", _whole),
            "--constraint": value("slurm_constraint"),
        }
        words = [f"{flag}={text}" for flag, text in flags.items() if text is not None]
        submission = self.submission(SubmitCommand("slurm", ["--ntasks=1", *words, *self._extra]), script="")
        submission.container_text = " ".join(map(str, self._options))
        submission.image = image_of(call, "container", "docker") or UNKNOWN
        submission.gpu_passed = passes_gpu(map(str, self._options))
        return Prediction(submission, objections, remarks=list(self._remarks(call)), job_limit=self._limit)

    def _remarks(self, call: Call) -> Iterator[Objection]:
        if "--fakeroot" in self._options:
            message = "miniwdl starts every container with --fakeroot, which many clusters do not allow"
            help = 'set run_options = ["--containall", "--no-mount", "hostfs"] under [singularity]'
            place = self.places.of("--fakeroot|slurm_singularity")
            # With no file, it is not known that these are the options.
            yield Objection(message, help, place, "backend-fault", "warning" if self.source.path else "note")
        for attribute in filter(None, map(call.attribute, ("container", "docker"))):
            if isinstance(attribute.value, str) and re.search(r":[^/@]+@sha256:", attribute.value):
                message = "miniwdl passes this name on as it is, and Singularity refuses a tag together with a digest"
                help = f"leave out the tag, or {self.use_hpcsubmit_advice}"
                yield Objection(message, help, attribute.origin.root.place, "backend-fault", "warning")

    def file_faults(self, module: Module) -> list[Objection]:
        def objections() -> list[Objection]:
            refusals = self._reader.refusals(module)
            return [Objection(each.message, each.help, each.place or Place(module.source.path)) for each in refusals]

        files = [(each.source.path, each.digest) for each in module.closure]
        return module.cache.kept(objections, "refused by miniwdl", files)

    def limit_advice(self, jobs: int) -> str:
        return f"set task_concurrency = {jobs} under [scheduler]"

    def fetches(self, file: InputFile) -> bool:
        return True

    def fallback_time(self, minutes: int) -> str:
        return f'add "time_minutes": {minutes} to `defaults` in [task_runtime], and keep time out of `extra_args`'
