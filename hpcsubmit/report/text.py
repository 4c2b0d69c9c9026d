"""A run's summary in words and tables, and as JSON data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hpcsubmit.dispatch.states import State
from hpcsubmit.dispatch.tally import tally_text
from hpcsubmit.model.units import MIB, format_mib, format_minutes, format_seconds
from hpcsubmit.model.words import count, listing
from hpcsubmit.monitor.usage import iso_time
from hpcsubmit.report.curves import bound, qualified
from hpcsubmit.report.hours import hours_of
from hpcsubmit.report.measurements import Measurement, latest
from hpcsubmit.report.page import Part, TextTable, as_text
from hpcsubmit.report.suggest import left_gpus_idle, safe, suggestions
from hpcsubmit.report.summary import Figures, RunSummary

MOST_SHARDS = 12  # on a terminal
_HEADINGS = ["peak memory", "asked", "time", "limit", "cores", "busy", "GPUs", "busy", "GPU memory", "wait"]
_LEAST_HOURS = 0.01
_HOURS = {"core_hours": "core-hours", "gpu_hours": "GPU-hours", "memory_gib_hours": "memory GiB-hours"}


def text(summary: RunSummary) -> str:
    head = f"{summary.name}: {tally_text(summary.states)}"
    if not summary.attempts:
        return as_text([[head, *notes(summary)], *origin(summary)])
    parts: list[Part] = [[f"{head} in {format_seconds(summary.elapsed)}" if summary.spans else head], calls(summary)]
    parts += shards(summary, MOST_SHARDS)
    parts += [hours(summary)] if summary.spans else []
    lines = [*marks_in(parts), *notes(summary)]
    if summary.peak_memory_mib is not None:
        asked = f", {asked_text(summary)} asked for" if summary.peak_asked_mib else ""
        lines.insert(0, f"Memory at its highest: {peak_text(summary)} in use{asked}.")
    if (disk := summary.disk).peak_bytes >= MIB:
        lines.append(
            f"Disk at its highest: {format_mib(disk.peak_bytes / MIB)}, and now {format_mib(disk.bytes_now / MIB)}."
        )
    suggested = suggestions(summary).values()
    if better := sum(bool(safe(changes)) for changes in suggested):
        lines.append(f"--suggest prints better requests for {count(better, 'call')}.")
    if growing := sum(any(each.objection and each.key != "gpus" for each in changes) for changes in suggested):
        lines.append(
            f"No constant is safe for {count(growing, 'call')}, whose request may grow with the input: use `learn`."
        )
    return as_text([*parts, lines, *origin(summary)])


def peak_text(summary: RunSummary) -> str:
    mib = summary.peak_memory_mib
    return "not measured" if mib is None else qualified(format_mib(mib), summary.peak_bound)


def asked_text(summary: RunSummary) -> str:
    mib, is_partial = summary.peak_asked_mib, not all(task.batch.job.memory_mib for task in summary.spans)
    return "not known" if mib is None else qualified(format_mib(mib), bound(is_partial, False))


def marks_in(parts: Sequence[Part]) -> list[str]:
    """Explains the mark, if these tables have it."""
    cells = (cell for part in parts if isinstance(part, TextTable) for row in part.rows for cell in row[1:])
    return ["> marks a task that did not finish: it may need more."] * any(cell.startswith(">") for cell in cells)


def origin(summary: RunSummary) -> list[Part]:
    """Gives the pipeline's version and its images, as the run has recorded them."""
    info = summary.run.info
    git, version = info.pipeline.get("git") or {}, info.pipeline.get("version")
    facts = [
        version and f"version {version}",
        git.get("tag") and f"tag {git['tag']}",
        git.get("commit") and f"commit {git['commit'][:12]}" + ", with changes" * git["modified"],
        git.get("remote") and f"from {git['remote']}",
    ]
    known = ", ".join(filter(None, facts)) or next(iter(info.pipeline.get("files", {}).values()), "")
    images = [[image, each["digest"] or "", each["fileDigest"] or ""] for image, each in info.images.items()]
    rows = [[image, digest, "" if digest else of_file] for image, digest, of_file in images]
    table = TextTable(["image", "digest", "digest of its file"], rows, {"digest", "digest of its file"})
    return [[f"Pipeline: {summary.name}, {known}."] * bool(known), table if rows else []]


def notes(summary: RunSummary) -> list[str]:
    lines = []
    if accounted := sum(task.source == "accounting" for task in summary.attempts):
        lines.append(f"The values of {count(accounted, 'task')} are from the scheduler's accounting.")
    if summary.unmeasured:
        lines.append(f"No memory was measured for {count(summary.unmeasured, 'task')}: too short, or not monitored.")
    if idle := [summary.short(call) for call, tasks in summary.calls.items() if left_gpus_idle(tasks)]:
        lines.append(f"{listing(idle)} asked for a GPU, and no reading shows any use of it.")
    if takers := [summary.short(call) for call, tasks in summary.calls.items() if any(map(_took_a_gpu, tasks))]:
        lines.append(f"{listing(takers)} asked for no GPU and used one, which may have been another job's.")
    if summary.cached:
        lines.append(f"Not counted here: {count(summary.cached, 'call')} with the result of another run's job.")
    return lines


def _took_a_gpu(task: Measurement) -> bool:
    """Says whether a task used a card that it had not asked for. With no cores, its request is not known."""
    return bool(task.peak_gpu_memory_mib and task.asked.cpu and not task.asked.gpus)


def calls(summary: RunSummary) -> TextTable:
    rows = [
        [summary.short(call), f"{len(latest(tasks)):,}", *_cells(summary.figures_of(call))]
        for call, tasks in summary.calls.items()
    ]
    return TextTable(["call", "shards", *_HEADINGS], rows)


def hours(summary: RunSummary) -> TextTable:
    """Returns the hours of the resources that the run reserved."""
    rows = []
    for name, (reserved, used, how) in hours_of(summary.attempts).items():
        if reserved or used:
            share = f"{used / reserved:.0%}" if reserved and used is not None else ""
            used_text = "not measured" if used is None else hours_text(used)
            used_text = qualified(used_text, how) if used and used >= _LEAST_HOURS else used_text
            rows.append([_HOURS[name], "not known" if reserved is None else hours_text(reserved), used_text, share])
    return TextTable(["all tries", "reserved", "used", "share"], rows)


def hours_by_call(summary: RunSummary) -> TextTable:
    rows = [
        [summary.short(call), *(hours_text(n) if n else "" for each in hours_of(tasks).values() for n in each[:2])]
        for call, tasks in summary.calls.items()
    ]
    return TextTable(["call", *(heading for name in _HOURS.values() for heading in (name, "used"))], rows)


def hours_text(amount: float) -> str:
    if 0 < amount < _LEAST_HOURS:
        return f"under {_LEAST_HOURS}"
    return f"{amount:,.0f}" if amount >= 100 else f"{round(amount, 2):.3g}"


def shards(summary: RunSummary, most: int) -> list[Part]:
    """Lists the shards that the table of calls does not tell all about.

    Of too many, it takes the slowest, the largest and the failed.
    """
    tasks = [task for each in summary.calls.values() for task in each if len(each) > 1 or task.state != State.DONE]
    if not tasks:
        return []
    by_memory = sorted(tasks, key=lambda task: (task.state != State.FAILED, -(task.peak_memory_mib or 0)))
    extremes = [max(tasks, key=lambda task: task.seconds or 0), max(tasks, key=lambda task: task.peak_memory_mib or 0)]
    chosen = set(list(dict.fromkeys([*extremes, *by_memory]))[:most])
    rows = [
        [name_of(summary, task), "" if task.state == State.DONE else outcome_of(task), *_cells(Figures.of([task]))]
        for task in tasks
        if task in chosen
    ]
    rest = f"These are the slowest, the failed and the largest of {len(tasks):,}; --format json has them all."
    return [TextTable(["shard", "outcome", *_HEADINGS], rows, {"outcome"}), [rest] if len(tasks) > most else []]


def name_of(summary: RunSummary, task: Measurement) -> str:
    shard = "" if task.sample and summary.has_rows else task.shard
    retry = f"(try {task.attempt})" if task.attempt > 1 else ""
    return " ".join(filter(None, [summary.short(task.call), task.sample, shard, retry]))


def outcome_of(task: Measurement) -> str:
    return str(task.ending._replace(detail="")) if task.ending else task.state


def _cells(figures: Figures) -> Sequence[str]:
    def cell(value: float | None, form: Callable[[Any], str], mark: str = "") -> str:
        return "" if value is None else mark + form(value)

    more = ">" if figures.lower_bound else ""
    return [
        cell(figures.peak_memory_mib, format_mib, more),
        cell(figures.asked_memory_mib, format_mib),
        cell(figures.seconds, format_seconds, more),
        cell(figures.asked_time_minutes, format_minutes),
        cell(figures.asked_cpu, str),
        cell(figures.cpu_efficiency, "{:.0%}".format),
        cell(figures.asked_gpus or None, str),
        cell(figures.gpu_percent, "{:.0f}%".format),
        cell(figures.peak_gpu_memory_mib, format_mib),
        cell(figures.wait_seconds, format_seconds),
    ]


def data(summary: RunSummary) -> dict[str, Any]:
    whole = {
        "name": summary.name,
        "counts": {state: summary.states[state] for state in State},
        "elapsed_seconds": summary.elapsed,
        "peak_memory_mib": summary.peak_memory_mib,
        "peak_bound": summary.peak_bound,
        "peak_asked_memory_mib": summary.peak_asked_mib,
        "peak_disk_bytes": summary.disk.peak_bytes,
        "disk_bytes": summary.disk.bytes_now,
        "pipeline": summary.run.info.pipeline or None,
        "images": summary.run.info.images,
    }
    suggested = suggestions(summary)
    of_calls = [
        {"call": call, "shards": len(latest(tasks))}
        | _rounded(vars(summary.figures_of(call)))
        | _hours_data(tasks)
        | {"suggested": {change.key: change.value for change in safe(suggested.get(call, ()))}}
        for call, tasks in summary.calls.items()
    ]
    tasks_data = [_task_data(task) for task in summary.attempts]
    return _rounded(whole) | _hours_data(summary.attempts) | {"calls": of_calls, "tasks": tasks_data}


def _hours_data(tasks: Sequence[Measurement]) -> dict[str, Any]:
    return {name: _rounded(each._asdict(), 6) for name, each in hours_of(tasks).items()}


def _task_data(task: Measurement) -> dict[str, Any]:
    return {
        "call": task.call,
        "shard": task.shard or None,
        **({"sample": task.sample} if task.sample else {}),
        **({"input_bytes": task.input_bytes} if task.input_bytes is not None else {}),
        "attempt": task.attempt,
        "folder": str(task.folder),
        "state": task.state,
        "cause": task.cause,
        "source": task.source,
        "start": task.started and iso_time(task.started),
        **_rounded(vars(Figures.of([task]))),
    }


def _rounded(values: dict[str, Any], digits: int = 3) -> dict[str, Any]:
    return {name: round(value, digits) if isinstance(value, float) else value for name, value in values.items()}
