"""What each call asks for, as `show` prints it."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from typing import Any

from hpcsubmit.engines.base import Prediction
from hpcsubmit.engines.choice import choose_engine
from hpcsubmit.engines.requests import request_under
from hpcsubmit.images.mirrors import mirrored
from hpcsubmit.jobs.heap_input import heap_note
from hpcsubmit.jobs.job import Job
from hpcsubmit.jobs.selection import Selection
from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.gpus import short_name
from hpcsubmit.model.request import RESOURCES, Request, Setting
from hpcsubmit.model.units import format_mib, format_minutes
from hpcsubmit.model.words import UNKNOWN, listing
from hpcsubmit.system.cache import Cache
from hpcsubmit.system.terminal import table

_HEADINGS = {"memory_mib": "memory", "time_minutes": "time", "gpus": "GPUs", "gpu_type": "type", "container": "image"}
_MOST_ROWS = 5  # for one call
_FORMATS = {"memory_mib": format_mib, "time_minutes": format_minutes}


@dataclass
class _Variant:
    """Shards of a call that ask for the same."""

    job: Job
    request: Request
    queue: str | None
    prediction: Prediction | None

    def value(self, name: str) -> Any:
        setting: Setting[Any] = getattr(self.request, name)
        if name == "queue":
            return self.queue
        if name == "container" and setting.value and not (self.prediction and self.prediction.submission):
            return mirrored(setting.value, self.job.setup.site)
        if name == "gpu_type" and setting.value:
            return short_name(setting.value)
        return 0 if name == "gpus" and setting.absent else setting.value

    def cell(self, name: str) -> str:
        if getattr(self.request, name).unknown:
            return "?"
        if not (value := self.value(name)):
            return ""
        return _FORMATS[name](value) if name in _FORMATS else str(value)

    @property
    def sent(self) -> str:
        if not self.prediction:
            return ""
        if self.prediction.objections:
            return "nothing: the engine refuses the task"
        if sent := self.prediction.submission:
            return shlex.join(word.replace(UNKNOWN, "@@") for word in sent.words).replace("@@", "?")
        return "?" if self.prediction.unchecked else "what it asks for"


class Overview:
    """The calls of one selection, each with what it asks for and what an engine would send."""

    def __init__(
        self,
        selection: Selection,
        engine: str | None,
        engine_config: str | None,
        engine_backend: str | None,
        cromwell: str | None,
    ) -> None:
        analysis, setup = selection.analyse(), selection.setup
        analysis.warn_of_gaps()
        chosen = choose_engine(setup, engine, engine_config, Cache(selection.cache), engine_backend, cromwell)
        self.notes = [f"{chosen.description}: {chosen.problem}".removesuffix(": ")] if chosen.description else []
        self.notes += [f"{fault.place}: {fault.message}" for fault in chosen.engine.faults] if chosen.engine else []
        self.errors: dict[str, HpcsubmitError] = {}
        self.calls: dict[str, list[_Variant]] = {}
        self._changed: dict[str, dict[str, None]] = {}  # the calls to which the site makes each change
        for job in selection.jobs(analysis):
            ours, prediction, request, _ = request_under(chosen.engine, job)
            queue = request.queue.value if prediction.submission else self._queue(ours)
            variant = _Variant(ours, request, queue, prediction if chosen.engine else None)
            self.calls.setdefault(job.name, []).append(variant)
        self.notes += [f"{listing(calls, 3)}: {change}" for change, calls in self._changed.items()]

    def _queue(self, job: Job) -> str | None:
        """Places a job, and keeps its error or what the site changes in its request."""
        try:
            placement = job.placement
        except HpcsubmitError as error:
            self.errors.setdefault(str(error), error)
            return None
        for _, change in placement.changes:
            self._changed.setdefault(change, {})[job.name] = None
        return placement.queue

    def data(self, why: bool) -> list[dict[str, Any]]:
        return [_entry(name, variants, why) for name, variants in self.calls.items()]

    def text(self, why: bool) -> str:
        groups = [group for variants in self.calls.values() for group in _grouped(variants)]
        variants = [group[0] for group in groups]
        order = ("cpu", "memory_mib", "time_minutes", "gpus", "gpu_type", "queue")
        scattered = any(_shards(group) != 1 for group in groups)
        rows = [
            [
                group[0].job.name,
                *(_cell(group, name) for name in order),
                (_shards(group) or "?") if scattered else "",
                _cell(group, "container"),
                group[0].sent if len({each.sent for each in group}) == 1 else f"{group[0].sent}, and similar",
            ]
            for group in groups
        ]
        headings = ["call", *(_HEADINGS.get(name, name) for name in order), "shards", "image", "will be sent"]
        if any(variant.sent for variant in variants):
            headings[1] = "asks: cpu"
        parts = [
            table(headings, rows, {"cpu", "asks: cpu", "memory", "time", "GPUs", "shards"}) if rows else "No call runs."
        ]
        if why:
            parts += map(_why, variants)
        elif any("?" in row for row in rows):
            parts.append("? is not known yet; --why says what each one needs.")
        return "\n\n".join(parts)


def _grouped(variants: list[_Variant]) -> list[list[_Variant]]:
    """Returns the variants of each row of the table: those that look the same, or all if that gives too many rows."""
    groups: dict[tuple[str, ...], list[_Variant]] = {}
    for variant in variants:
        groups.setdefault((*map(variant.cell, RESOURCES), variant.sent), []).append(variant)
    return list(groups.values()) if len(groups) <= _MOST_ROWS else [variants]


def _shards(group: list[_Variant]) -> int | None:
    counts = [variant.job.call.shards for variant in group]
    return None if None in counts else sum(filter(None, counts))


def _cell(group: list[_Variant], name: str) -> str:
    cells = list(dict.fromkeys(variant.cell(name) for variant in group))
    if len(cells) == 1 or not all(isinstance(variant.value(name), int) for variant in group):
        return listing(filter(None, cells), 3, "or")
    least, most = (choose(group, key=lambda variant: variant.value(name)) for choose in (min, max))
    return f"{least.cell(name) or 0} to {most.cell(name)}"


def _entry(name: str, variants: list[_Variant], why: bool) -> dict[str, Any]:
    """Describes one call for JSON. Where shards differ, a number is the largest, and `varies` names it."""
    first = variants[0]
    entry: dict[str, Any] = {"call": name, "task": first.job.call.task.name}
    unknown = {key: reason for each in variants for key, reason in each.request.unknowns(RESOURCES).items()}
    varies = []
    for key in RESOURCES:
        values = [variant.value(key) for variant in variants]
        numbers = [value for value in values if isinstance(value, int)]
        entry[key] = None if key in unknown else max(numbers, default=values[0])
        if len(set(values)) > 1:
            varies.append(key)
    calls = [variant.job.call for variant in variants]
    if uncounted := [call for call in calls if call.shards is None]:
        entry["shards"] = None
        unknown["shards"] = uncounted[0].shards_unknown
    else:
        entry["shards"] = sum(call.shards or 0 for call in calls)
    entry["unknown"] = unknown
    if varies:
        entry["varies"] = varies
    return entry | _sent_for(first) | (_reasons_for(first) if why else {})


def _sent_for(variant: _Variant) -> dict[str, Any]:
    """Returns the part of an entry that says what an engine sends, if there is one that sends anything."""
    if not variant.prediction or not (sent := variant.prediction.submission):
        return {}
    amounts = {key: getattr(sent.flags, key) for key in RESOURCES if key != "container"}
    return {"sent": {"flags": sent.words, **amounts, "container": None if sent.image == UNKNOWN else sent.image}}


def _reasons_for(variant: _Variant) -> dict[str, Any]:
    """Returns the part of an entry that says where each value comes from."""
    why = {key: steps for key in RESOURCES if (steps := _steps(getattr(variant.request, key)))}
    if not_learned := dict(variant.request.not_learned):
        return {"why": why, "not_learned": not_learned}
    return {"why": why}


def _steps(setting: Setting[Any]) -> list[str]:
    """Returns the steps from the line that set the value to the key that reads it."""
    return [str(step) for step in setting.origin.trail()][::-1] if setting.origin else []


def _why(variant: _Variant) -> str:
    lines = [variant.job.name]
    for name in RESOURCES:
        setting: Setting[Any] = getattr(variant.request, name)
        if cell := variant.cell(name):
            cause = setting.unknown or " -> ".join(_steps(setting)) or "the site's choice"
            cause += "".join(
                f"; not from the history: {why}" for key, why in variant.request.not_learned if key == name
            )
            if name == "memory_mib" and (advice := heap_note(variant.job)):
                cause += f"; {advice}"
            lines.append(f"  {_HEADINGS.get(name, name):<6}  {cell}: {cause}")
    if variant.job.call.shards is None:
        lines.append(f"  shards  ?: {variant.job.call.shards_unknown}")
    return "\n".join(lines)
