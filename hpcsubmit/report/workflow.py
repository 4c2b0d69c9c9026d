"""What a report shows of a run as a whole workflow: its calls, its samples, and what it was made with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hpcsubmit.dispatch.by_call import states_by_call
from hpcsubmit.dispatch.journal import Run
from hpcsubmit.dispatch.states import State
from hpcsubmit.dispatch.tally import tally_text
from hpcsubmit.jobs.selection import loader_for
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.units import format_mib, format_seconds
from hpcsubmit.report.charts import Chart
from hpcsubmit.report.hours import hours_of
from hpcsubmit.report.measurements import Measurement, latest
from hpcsubmit.report.page import TextTable
from hpcsubmit.report.summary import RunSummary
from hpcsubmit.report.text import hours_text
from hpcsubmit.system.cache import Cache

# A call has the style of the first of these states that one of its shards is in.
_STYLES = {
    State.FAILED: "failed",
    State.CANCELLED: "failed",
    State.RUNNING: "running",
    State.QUEUED: "queued",
    State.DONE: "done",
}
_LEGEND = {"done": "done", "running": "running", "queued": "queued", "failed": "failed or cancelled"}
_MOST_CALLS = 400


def call_graph(summary: RunSummary) -> Iterator[Chart]:
    """Yields nothing if the WDL cannot be read. Once a run has succeeded, calls that did not run are left out."""
    from hpcsubmit.report.graph import Box, dependencies, drawing

    run = summary.run
    try:
        module = loader_for(run.setup.project, Cache(True)).load(summary.wdl) if summary.wdl else None
    except InputError:
        return
    if not module or not module.document.workflow or run.info.kind == "task" or module.call_count > _MOST_CALLS:
        return
    graph, states = dependencies(module, module.document.workflow), _states_of_calls(run)
    names = [name for name in graph if graph.nodes[name].get("is_call") and run.info.outcome != State.DONE]
    boxes = {}
    for name in dict.fromkeys([*names, *states]):
        counts = states.get(name, Counter())
        style = next((style for state, style in _STYLES.items() if counts[state]), "waiting")
        detail = tally_text(counts) if counts else "not run"
        boxes[name] = Box(summary.short(name), detail, style, f"{name}: {detail}")
    if boxes:
        yield drawing(graph, boxes, _LEGEND | {"waiting": "not run"})


def _states_of_calls(run: Run) -> dict[str, Counter[Any]]:
    """A reused call is done. One can fail with no job, as when an expression does."""
    states = states_by_call(run)
    for counts in states.values():
        counts[State.DONE] += counts.pop("cached", 0)
    for failure in (each for each in run.failures if each.call != run.info.name):
        states.setdefault(failure.call, Counter())[State.FAILED] += 1
    return states


def samples(summary: RunSummary, results: Sequence[Mapping[str, Any]]) -> TextTable:
    """Gives a line for each row of a sheet. Those that have failed come first."""
    by_sample: dict[str, list[Measurement]] = {}
    for task in summary.attempts:
        by_sample.setdefault(task.sample, []).append(task)
    rows = []
    for result in sorted(results, key=lambda result: result["state"] != State.FAILED):
        tasks = by_sample.get(result.get("sample") or "", [])
        spans = [summary.spans[task] for task in tasks if task in summary.spans]
        most = max((task.peak_memory_mib or 0 for task in tasks), default=0)
        rows.append(
            [
                result.get("sample") or str(result["row"]),
                result["state"],
                tally_text(Counter(task.state for task in latest(tasks))),
                format_seconds(max(end for _, end in spans) - min(spans)[0]) if spans else "",
                hours_text(hours_of(tasks)["core_hours"].reserved or 0) if spans else "",
                format_mib(most) if most else "",
                result["error"] if result["state"] == State.FAILED else "",
            ]
        )
    headings = ["sample", "state", "calls", "elapsed", "core-hours", "peak memory", "cause"]
    return TextTable(headings, rows, {"state", "calls", "cause"})
