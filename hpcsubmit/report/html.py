"""A run's summary as a page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hpcsubmit.dispatch.states import State
from hpcsubmit.dispatch.tally import tally_text
from hpcsubmit.model.units import format_mib, format_seconds
from hpcsubmit.monitor.usage import iso_time
from hpcsubmit.report import charts, text
from hpcsubmit.report.charts import Bar, Chart, Series
from hpcsubmit.report.curves import peak
from hpcsubmit.report.measurements import Measurement
from hpcsubmit.report.page import Page, Part
from hpcsubmit.report.suggest import as_toml, suggestions
from hpcsubmit.report.summary import Figures, RunSummary
from hpcsubmit.report.use_by_size import use_by_size
from hpcsubmit.report.workflow import call_graph, samples

MOST_SHARDS, MOST_CURVES = 500, 12
_STYLES = {"done": "done", "running": "running"}  # any other state is drawn as failed
_LEGEND = {"waiting": "waiting", "done": "done", "running": "running", "failed": "failed or cancelled"}


def page(summary: RunSummary, results: Sequence[Mapping[str, Any]] = ()) -> Page:
    """Returns the report as one page. `results` are those of the rows of a sheet."""
    subtitle = tally_text(summary.states)
    first: dict[str, list[Part]] = {
        "Workflow": [*call_graph(summary)],
        "Samples": [samples(summary, results)] if results else [],
    }
    last = {"Made with": text.origin(summary)}
    if not summary.attempts:
        return Page(f"Run of {summary.name}", subtitle, {}, first | {"Jobs": [text.notes(summary)]} | last)
    efficiency = Figures.of(summary.attempts).cpu_efficiency
    figures = {
        "Elapsed": format_seconds(summary.elapsed),
        "Most memory in use": text.peak_text(summary),
        "Most memory asked for": text.asked_text(summary),
        "Cores busy": "not measured" if efficiency is None else f"{efficiency:.0%}",
    }
    suggested = as_toml(suggestions(summary))
    calls, shards = text.calls(summary), text.shards(summary, MOST_SHARDS)
    sections: dict[str, list[Part]] = {
        "Asked against used": [calls, [*text.marks_in([calls]), *text.notes(summary)]],
        "Hours reserved and used": [text.hours(summary), text.hours_by_call(summary)],
        "Timeline": [*_timeline(summary)],
        "Memory of each call": [*_curves(summary)],
        "Use against input size": [*use_by_size(summary)],
        "Shards": [*shards, text.marks_in(shards)],
        "Suggested for hpcsubmit.toml": [suggested.splitlines()],
    }
    began = iso_time(summary.began)[:16].replace("T", " ")
    return Page(f"Run of {summary.name}", f"{subtitle}; began {began} UTC", figures, first | sections | last)


def _timeline(summary: RunSummary) -> Iterator[Chart]:
    lanes: dict[str, list[Bar]] = {}
    for call, tasks in summary.calls.items():
        for task in filter(summary.spans.__contains__, tasks):
            style, queued = _STYLES.get(task.state, "failed"), task.submitted - summary.began
            lanes.setdefault(summary.short(call), []).append(
                Bar(*summary.spans[task], style, _tip(summary, task), queued)
            )
    if lanes:
        yield charts.waterfall("Jobs", lanes, summary.elapsed, _LEGEND)
        curves = {"asked": summary.asked, "used": summary.used}
        series = [Series(name, curve if peak(curve) else []) for name, curve in curves.items()]
        legend = {"used": "in use", "asked": "asked for"}
        yield charts.memory_over_time("Memory", series, summary.elapsed, legend, charts.margin_for(lanes))


def _tip(summary: RunSummary, task: Measurement) -> str:
    memory = f", {format_mib(task.peak_memory_mib)}" if task.peak_memory_mib else ""
    return f"{text.name_of(summary, task)}: {text.outcome_of(task)}, {format_seconds(task.seconds or 0)}{memory}"


def _curves(summary: RunSummary) -> Iterator[Chart]:
    """Returns the curves of each call's largest shards."""
    for call, tasks in summary.calls.items():
        sampled = sorted((task for task in tasks if task.memory), key=lambda task: -(task.peak_memory_mib or 0))
        if sampled := sampled[:MOST_CURVES]:
            seconds = max(max(task.seconds or 0, task.memory[-1][0]) for task in sampled)
            limits = sorted({task.asked.memory_mib for task in sampled if task.asked.memory_mib})
            series = [Series("limit", [(0, limit), (seconds, limit)]) for limit in limits]
            for task in sampled:
                curve = [*task.memory, (max(task.seconds or 0, task.memory[-1][0]), task.memory[-1][1])]
                series.append(Series("failed" if task.state == State.FAILED else "trace", curve))
            yield charts.memory_over_time(
                summary.short(call), series, seconds, {"limit": "asked for", "failed": "failed"}
            )
