"""What the release of Cromwell changes for a workflow and its calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any

from hpcsubmit.engines.base import Objection, Prediction
from hpcsubmit.engines.cromwell_versions import RELEASES, CromwellVersion
from hpcsubmit.engines.hocon import table_at
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.loader import Module

if TYPE_CHECKING:
    from hpcsubmit.wdl.inference import Problem

OLD_WDL = ("draft-2", "draft-3", "1.0")
_LATEST = RELEASES[-1]
_GIVE_VERSION = "if you use an earlier Cromwell, say so with --cromwell"
# For each reserved key: those that a task may have beside it, the loss, and the fix.
_INSTEAD = {
    "gpu": (("gpuCount", "gpu_count", "acceleratorCount"), "the task runs with no GPU", "write `gpuCount`"),
    "container": (("docker", "singularity"), "the task runs outside its image", "write `docker`"),
}


def file_refusals(version: CromwellVersion | None, module: Module) -> Iterator[Objection]:
    """Says why Cromwell would not start a workflow that has this file."""
    yield from _unreadable_version(version, module)
    if module.document.version not in OLD_WDL:
        return
    problems = module.cache.kept(lambda: _refused_by_cromwell(module), "refused by Cromwell", module.typing_digest)
    for start, end, message, help in problems:
        yield Objection(f"Cromwell refuses this file: {message}", help, module.source.place(start, end))


def _refused_by_cromwell(module: Module) -> list[Problem]:
    from hpcsubmit.wdl.cromwell_syntax import syntax_refusals
    from hpcsubmit.wdl.cromwell_types import type_refusals

    return [*syntax_refusals(module), *type_refusals(module)]


def _unreadable_version(version: CromwellVersion | None, module: Module) -> Iterator[Objection]:
    declared = re.sub(r"^(1\.\d)\.\d+$", r"\1", module.document.version)
    if declared == "draft-3" or declared in (version.release if version else RELEASES[0]).wdl:
        return
    place = module.source.place_of("version", module.document.version)
    first = next((release.first for release in RELEASES if declared in release.wdl), None)
    help = f"use Cromwell {first} or later, or `hpcsubmit run`" if first else "use `hpcsubmit run`, or write WDL 1.0"
    if version and version.number <= _LATEST.first:
        yield Objection(f"{version} cannot read WDL {declared}", help, place)
    elif first:
        yield Objection(f"WDL {declared} needs Cromwell {first}", "name yours with --cromwell", place, severity="note")
    else:
        message = f"no Cromwell up to {_LATEST.first} can read WDL {declared}"
        yield Objection(message, help, place, severity="warning" if version else "error")


def predict_under(
    version: CromwellVersion | None, call: Call, predict: Callable[[Call], Prediction], settings: Mapping[str, Any]
) -> Prediction:
    """`settings` are Cromwell's. With no version known, a call is judged for the releases that can read it."""
    is_old = call.module.document.version in OLD_WDL
    release = version.release if version else _LATEST
    deleted = [key for key in release.reserved_keys if is_old and key in call.task.runtime]
    seen = _without(call, deleted) if version else call
    prediction = predict(seen)
    for key in deleted:
        if loss := _loss(version, call, key, prediction.keys):
            prediction.remarks.append(loss)
            prediction.deleted += [key] if version else []
    if release.reserved_keys and not is_old and (gpu := call.attribute("gpu")) and gpu.value is True:
        message = f"`gpu: true` fails before submission on every cluster backend of Cromwell {_LATEST.first}"
        prediction.objections.insert(0, Objection(message, "write `gpuCount: 1` in its place", gpu.origin.place))
    looks_up = table_at(settings, "docker", "hash-lookup").get("enabled") not in (False, "false")
    if release.needs_digest and (version or not is_old) and not looks_up:
        prediction.objections += _without_digest(seen, prediction.keys)
    return prediction


def _loss(version: CromwellVersion | None, call: Call, key: str, read: Collection[str]) -> Objection | None:
    others, loss, fix = _INSTEAD[key]
    asked = call.attribute(key)
    covered = any(other in call.task.runtime and other in read for other in others)
    if not asked or not (asked.value or asked.unknown) or key not in read or covered:
        return None
    message = f"{version or f'Cromwell {_LATEST.first}'} deletes `{key}` from tasks before WDL 1.1, so {loss}"
    if version:
        return Objection(message, fix, call.key_place(key), "request-dropped")
    return Objection(message, f"{fix}; {_GIVE_VERSION}", call.key_place(key), "request-dropped", "warning")


def _without_digest(call: Call, read: Collection[str]) -> Iterator[Objection]:
    for key in ("container", "docker"):
        if key in read and (image := call.attribute(key)) and image.value and "@" not in str(image.value):
            message = f"Cromwell {_LATEST.first} fails a task with an image while `docker.hash-lookup` is turned off"
            help = f"turn it on, or write the file with `hpcsubmit engine ... --cromwell {_LATEST.first}`"
            yield Objection(message, help, image.origin.place)


def _without(call: Call, keys: list[str]) -> Call:
    if not keys:
        return call
    seen = copy(call)
    seen.task = call.task._replace(runtime={key: each for key, each in call.task.runtime.items() if key not in keys})
    seen.attributes = {key: each for key, each in call.attributes.items() if key not in keys}
    return seen
