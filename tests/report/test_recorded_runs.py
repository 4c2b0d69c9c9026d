"""`report` and `plan --from` on run folders whose figures are chosen, so that every result is known."""

import os
import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hpcsubmit.dispatch.journal import Run
from hpcsubmit.dispatch.states import SUPERSEDED, Ending
from hpcsubmit.jobs import task_folder
from hpcsubmit.model.request import Placement
from hpcsubmit.monitor.usage import Sample, Summary, iso_time, log_line, start_line
from hpcsubmit.report import curves
from hpcsubmit.report.measurements import longest_seconds
from hpcsubmit.request.project import Project
from hpcsubmit.sites.setup import Setup

BEGAN = 1_700_000_000
FLOW = """version 1.0
workflow flow {
  call job as cut
  scatter (part in cut.parts) { call job as map }
  call job as join { input: after = map.parts }
}
task job {
  input { Array[Array[String]] after = [] }
  command <<< >>>
  runtime { memory: "8 GiB"  time: "4h" }
  output { Array[String] parts = read_lines(stdout()) }
}
"""


class Recording:
    def __init__(self, name="flow"):
        self.run = Run.create(Path("run"), Setup.load(Path(), scheduler="local"), kind="workflow", name=name)

    def add(
        self, call, shard="", start=10, seconds=100, memory=(1000,), cores=1.0, cause="ok", gpu=None, size=None, **asked
    ):
        """A task that waited 10 seconds, and held each amount of `memory` for an equal time."""
        run, name, key = self.run, f"job-{len(self.run.batches)}", f"call-x{'-' * bool(shard)}{shard}/{hash(call)}"
        asked = Placement(**{"cpu": 1, "memory_mib": 8192, "time_minutes": 240} | asked)
        start, folder = BEGAN + start, run.folder / key
        if key in run.attempts:
            folder.rename(task_folder.attempt_folder(folder, len(run.attempts[key])))
        details = {"asked": asked, "job": asked, "return_codes": [0], "time": start - 10, "input_bytes": [size]}
        run.record("submitting", name=name, call=call, tasks=[key], **details)
        run.record("ended", tasks={key: Ending(cause, 0 if cause == "ok" else None)})
        folder.mkdir(parents=True)
        moments = [seconds * n / len(memory) for n in range(len(memory))] + [seconds]
        records = [Sample(at, mib, cores, 1) for at, mib in zip(moments, [*memory, memory[-1]], strict=True)]
        files = {task_folder.STARTED: start}
        if cause == "ok":
            ends = iso_time(start), iso_time(start + seconds), seconds
            records.append(Summary(*ends, max(memory), cores, cores, cores * seconds, *gpu or (None, None), 0, None))
            files["rc"] = start + seconds
        (folder / task_folder.USAGE).write_text(start_line(iso_time(start)) + "".join(map(log_line, records)))
        for file, moment in files.items():
            (folder / file).write_text("0\n")
            os.utime(folder / file, (moment, moment))
        return folder


@pytest.fixture
def report(hpcsubmit):
    return lambda: hpcsubmit("report", "run", "--format", "json").json


def test_asked_against_used(report, hpcsubmit):
    Recording().add("flow.train", seconds=600, memory=(100, 3000), cores=2, cpu=8, gpus=1, gpu=(5120, 40))
    assert report()["tasks"][0] | {"folder": ""} == {
        "call": "flow.train", "shard": None, "attempt": 1, "folder": "", "state": "done", "cause": "ok",
        "source": "monitor", "start": "2023-11-14T22:13:30.000Z",
        "asked_cpu": 8, "asked_memory_mib": 8192, "asked_time_minutes": 240, "asked_gpus": 1,
        "peak_memory_mib": 3000, "seconds": 600, "cpu_efficiency": 0.25, "gpu_percent": 40,
        "peak_gpu_memory_mib": 5120, "wait_seconds": 10, "lower_bound": False,
    }  # fmt: skip
    row = " ".join(hpcsubmit("report", "run").out.splitlines()[3].split())
    assert row == "train 1 2.93 GiB 8 GiB 10m 4h 8 25% 1 40% 5 GiB 10s"


@pytest.mark.parametrize(
    ("readings", "idle"),
    [([(0, 0), (0, 0)], True), ([(0, 0), (500, 0)], False), ([(0, 0), (0, 3)], False), ([(0, 0), None], False)],
)
def test_a_gpu_that_no_shard_used_is_named_and_not_taken_away(hpcsubmit, readings, idle):
    run = Recording()
    for shard, gpu in enumerate(readings):
        run.add("flow.cut", str(shard), memory=(6000,), seconds=9000, gpus=1, gpu=gpu)
    text, suggested = hpcsubmit("report", "run").out, hpcsubmit("report", "run", "--suggest").out
    assert ("cut asked for a GPU, and no reading shows any use of it." in text) == idle
    assert ("# flow.cut keeps its gpus (never seen to use a GPU)" in suggested) == idle
    assert "use `learn`" not in text and tomllib.loads(suggested) == {}


@pytest.mark.parametrize(
    ("gpus", "reading", "named"), [(0, (4934, 87), True), (1, (4934, 87), False), (0, None, False)]
)
def test_a_gpu_that_was_used_and_not_asked_for_is_named(hpcsubmit, gpus, reading, named):
    Recording().add("flow.train", gpus=gpus, gpu=reading)
    assert ("train asked for no GPU and used one" in hpcsubmit("report", "run").out) == named


def test_the_peak_is_of_what_was_held_at_the_same_moment(report):
    run = Recording()
    run.add("flow.map", "0", memory=(4000, 100))
    run.add("flow.map", "1", memory=(200, 3000))
    run.add("flow.join", start=110, memory=(4100,))
    result = report()
    assert (result["peak_memory_mib"], result["peak_bound"]) == (4200, "exact")
    assert (result["peak_asked_memory_mib"], result["elapsed_seconds"]) == (2 * 8192, 210)
    assert longest_seconds(Path("run")) == 100


def test_the_peak_on_disk_counts_files_until_they_are_freed(report, hpcsubmit):
    run = Recording()
    for shard, start in (("0", 10), ("1", 200), ("2", 210)):
        (folder := run.add("flow.map", shard, start=start)).joinpath("out").write_bytes(bytes(1 << 20))
        os.link(folder / "out", folder / "same")
        (folder / "link").symlink_to("out")
        run.run.record("freed", time=BEGAN + start + 110, tasks={str(folder.relative_to(run.run.folder)): 10 << 20})
    assert (report()["peak_disk_bytes"] >> 20, report()["disk_bytes"] >> 20) == (23, 3)
    assert "Disk at its highest: 23 MiB, and now 3 MiB." in hpcsubmit("report", "run").out


def test_a_task_with_no_log_makes_the_peak_a_lower_bound(report, hpcsubmit):
    run = Recording()
    run.add("flow.map", "0")
    (run.add("flow.map", "1") / task_folder.USAGE).write_bytes(b"\xff{ damaged")
    assert (report()["peak_bound"], report()["tasks"][1]["seconds"]) == ("at least", 100)
    assert "No memory was measured for 1 task" in hpcsubmit("report", "run").out


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        (
            [{"memory": (1000,), "seconds": 1800, "cpu": 8, "cores": 1.5}],
            {"cpu": 2, "memory": "1280 MiB", "time": "45m"},
        ),
        ([{"memory": (6000,), "seconds": 9000}], {}),  # near enough
        ([{"memory": (8000,), "seconds": 14000}], {"memory": "10 GiB", "time": "6h"}),  # too near
        ([{"memory": (5,), "seconds": 1, "cpu": 8, "cores": 0}], {"memory": "256 MiB", "time": "10m"}),
        ([{"memory": (50,), "cause": "exit"}], {}),  # it may have stopped before it needed more
        ([{"memory": (3000,), "cause": "memory"}], {"memory": "16 GiB"}),
        ([{"memory": (50,), "seconds": 14400, "cause": "time"}], {"time": "8h"}),
        (
            [{"cause": "memory"}, {"memory": (9000,), "memory_mib": 16384, "start": 200, "seconds": 9000}],
            {"memory": "11 GiB"},
        ),
    ],
)
def test_suggestions_are_accepted_by_the_project_file(report, hpcsubmit, attempts, expected):
    run = Recording()
    for attempt in attempts:
        run.add("flow.cut", **attempt)
    assert report()["calls"][0]["suggested"] == expected
    Path("hpcsubmit.toml").write_text('time_unit = "hours"' + hpcsubmit("report", "run", "--suggest").out)
    layers = Project.load(None, Path()).overrides("flow.cut")
    assert {key: each.value for layer in layers for key, each in layer.items()} == expected


def test_a_killed_task_is_marked_and_its_retry_replaces_it(report, hpcsubmit):
    run = Recording()
    run.add("flow.map", "3", memory=(3072,), cause="memory")
    assert ">3 GiB" in hpcsubmit("report", "run").out
    assert "has no finished task" in hpcsubmit("submit", "any.wdl", "--from", "run", expect=2).err
    run.add("flow.map", "3", start=200, memory=(9000,), memory_mib=16384)
    result = report()
    assert [(task["attempt"], task["lower_bound"]) for task in result["tasks"]] == [(1, True), (2, False)]
    assert (result["calls"][0]["shards"], result["calls"][0]["lower_bound"], result["counts"]["failed"]) == (
        1,
        False,
        0,
    )


@pytest.mark.parametrize(
    ("killed", "retry", "reason"),
    [
        ({"cause": "memory", "memory": (432,), "memory_mib": 300}, {"memory": (408,)}, "300 MiB, then used 408 MiB"),
        ({"cause": "time", "seconds": 660, "time_minutes": 10}, {"seconds": 480}, "10m, then used 8m"),
    ],
)
def test_what_was_used_after_a_kill_is_the_retrys_figure(hpcsubmit, killed, retry, reason):
    run = Recording()
    run.add("flow.cut", **killed)
    folder = run.add("flow.cut", start=1000, **retry)
    assert f"killed at {reason}" in hpcsubmit("report", "run", "--suggest").out
    (folder / task_folder.USAGE).unlink()
    assert ("300 MiB, then succeeded" in hpcsubmit("report", "run", "--suggest").out) == (killed["cause"] == "memory")


def test_a_request_that_is_not_known_is_not_zero(report, hpcsubmit):
    run = Recording()
    run.add("flow.cut", cpu=None, memory_mib=None, time_minutes=None)
    assert (report()["peak_asked_memory_mib"], report()["memory_gib_hours"]["reserved"]) == (None, None)
    out = hpcsubmit("report", "run", "--html", "run.html").out
    assert "Memory at its highest: 1000 MiB in use." in out and re.search("memory GiB-hours +not known", out)
    assert re.search(r"Most memory asked for(<[^>]*>)+not known|not known(<[^>]*>)+Most", Path("run.html").read_text())
    run.add("flow.join")
    assert "in use, at least 8 GiB asked for." in hpcsubmit("report", "run").out


def test_an_outdated_success_is_done_only_while_another_try_follows_it(report):
    run = Recording()
    run.add("flow.cut")
    run.run.record("ended", tasks=dict.fromkeys(run.run.attempts, SUPERSEDED))
    assert [task["state"] for task in report()["tasks"]] == ["cancelled"]
    run.add("flow.cut", start=200)
    assert [task["state"] for task in report()["tasks"]] == ["done", "done"]
    run.run.record("unsent", name="job-1")
    assert [task["state"] for task in report()["tasks"]] == ["cancelled"]


def test_many_shards_stay_short_and_show_what_matters(hpcsubmit, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    run = Recording()
    for n in range(1000):
        special = {77: {"seconds": 999, "memory": (1,)}, 88: {"cause": "exit", "memory": (1,)}}.get(n, {})
        run.add("flow.map", str(n), **{"start": 10 + n, "memory": (100 + n,)} | special)
    out = hpcsubmit("report", "run", "--html", "run.html").out
    assert len(out.splitlines()) < 30
    assert all(f"map {n} " in out for n in (77, 88, 999))
    assert 'rect class="failed"' in Path("run.html").read_text()
    assert Path("run.html").stat().st_size < 300_000


def test_names_stay_text(hpcsubmit):
    name = '</title><script>"\x1b[2J&'
    Recording(name).add(name)
    assert "\x1b" not in hpcsubmit("report", "run", "--html", "run.html").out
    text = Path("run.html").read_text()
    page = ElementTree.fromstring(text[text.index("<body>") : text.index("</html>")])
    assert len(list(page.iter("svg"))) == 3
    assert "<script" not in text


def test_a_run_with_nothing_to_measure(hpcsubmit):
    assert "is not a run folder" in hpcsubmit("report", ".", expect=2).err
    run = Recording()
    assert hpcsubmit("report", "run", "--html", "run.html").out == "flow: no jobs\n"
    for path in run.add("flow.cut", cause="refused").iterdir():
        path.unlink()
    assert "refused" in hpcsubmit("report", "run", "--html", "run.html").out
    assert hpcsubmit("report", "run", "--suggest").out == ""


def test_a_thinned_curve_keeps_its_peak_and_its_end():
    curve = [(float(n), 900.0 if n == 4321 else n % 7) for n in range(10_000)]
    thin = curves.thinned(curve, 50)
    assert (len(thin), curves.peak(thin), thin[-1]) == (100, 900, curve[-1])


@pytest.fixture
def planned(hpcsubmit):
    Path("flow.wdl").write_text(FLOW)
    return lambda *words, **how: hpcsubmit("plan", "flow.wdl", "--from", "run", *words, **how)


def test_a_plan_takes_times_memory_widths_and_overhead_from_a_run(planned):
    run = Recording()
    run.add("flow.cut", seconds=50)
    for shard, seconds in enumerate([100, 100, 400]):
        run.add("flow.map", str(shard), start=75, seconds=seconds, memory=(2000,))
    run.add("flow.join", start=490, seconds=20)
    result = planned("--format", "json").json
    assert (result["peak"]["memory_mib"], result["unknown"]) == (3 * 8192, [])
    simulation = result["simulation"]
    assert simulation["overhead_seconds"] == 15
    assert simulation["unlimited"]["peak"]["memory_mib"] == 6000
    assert simulation["unlimited"]["elapsed_seconds"] == 50 + 400 + 20 + 3 * 15
    assert "taken from run as map=3" in planned().out
    wider = planned("--width", "map=11", "--cpus", 1, "--overhead", 0, "--format", "json").json
    assert wider["simulation"]["given"]["elapsed_seconds"] == 50 + 10 * 100 + 400 + 20


def test_a_plan_says_what_the_run_did_not_measure(planned):
    Recording().add("flow.cut", memory=(9000,), memory_mib=16384)
    assert "Not measured, so taken as requested: map and join." in planned().out
    assert planned("--format", "json").json["peak"]["memory_mib"] == 9000


@pytest.mark.parametrize(
    ("name", "message"), [("other", "is a run of other, not of flow"), ("flow", "has run none of the calls")]
)
def test_a_run_of_another_workflow_is_refused(planned, name, message):
    Recording(name).add(f"{name}.stranger")
    assert message in planned(expect=2).err


def test_hours_count_every_try(report, hpcsubmit):
    run = Recording()
    run.add("flow.train", seconds=3600, memory=(1024, 3072), cores=2, cpu=8, gpus=2, gpu=(5120, 25))
    run.add("flow.map", seconds=1800, memory=(4096,), cause="memory", memory_mib=4096)
    run.add("flow.map", start=2000, seconds=7200, memory=(5120,), cores=0.5)
    result = report()
    assert result["core_hours"] == {"reserved": 8 + 0.5 + 2, "used": 2 + 0.5 + 1, "used_bound": "exact"}
    assert result["gpu_hours"] == {"reserved": 2, "used": 0.5, "used_bound": "exact"}
    assert result["memory_gib_hours"] == {"reserved": 8 + 2 + 16, "used": 2 + 2 + 10, "used_bound": "exact"}
    assert [call["core_hours"]["reserved"] for call in result["calls"]] == [8, 2.5]
    assert "core-hours 10.5 3.5 33%" in " ".join(hpcsubmit("report", "run", "--html", "page.html").out.split())
    assert "GPU-hours" in Path("page.html").read_text()
    (run.add("flow.join", seconds=3600) / task_folder.USAGE).unlink()
    assert report()["core_hours"] == {"reserved": 11.5, "used": 3.5, "used_bound": "at least"}


GROWING = """version 1.1
workflow flow {
  input { File bam  Array[File] lanes  Int fixed = 8 }
  Float gib = size(bam, "GiB")
  if (gib > 10) { Int large = 64 }
  call job as direct { input: extra = bam }
  call job as passed { input: gib = ceil(gib) }
  call job as stepped { input: gib = select_first([large, fixed]) }
  call job as counted { input: gib = length(lanes) }
  call job as chained { input: gib = plain.needs }
  call job as plain { input: gib = fixed }
}
task job {
  input { Int gib = 8  File? extra }
  Int minutes = 240 + ceil(size(extra))
  command <<< >>>
  runtime { memory: "~{gib} GiB"  time_minutes: minutes }
  output { Int needs = read_int(stdout()) }
}
"""


@pytest.mark.parametrize(
    ("size", "cause", "keys"),
    [
        (5 << 20, "ok", set()),
        (2 << 30, "ok", {"memory", "time"}),
        (0, "ok", {"memory", "time"}),
        (9, "memory", {"memory"}),
    ],
)
def test_a_toy_input_lowers_no_request(report, size, cause, keys):
    Recording().add("flow.cut", size=size, cause=cause)
    assert set(report()["calls"][0]["suggested"]) == keys


@pytest.mark.parametrize(
    ("heap", "memory"), [("2g", "2560 MiB"), ("7g", None), ("${size}m", None), ("100m", "1280 MiB")]
)
def test_no_suggestion_goes_below_a_heap(report, heap, memory):
    (Recording().add("flow.cut") / "command").write_text(f"java -Xmx{heap} -jar tool.jar")
    assert report()["calls"][0]["suggested"].get("memory") == memory


def test_no_constant_replaces_a_request_that_grows_with_its_input(report, hpcsubmit):
    run = Recording()
    Path("flow.wdl").write_text(GROWING)
    run.run.update_info(wdl=str(Path("flow.wdl").absolute()))
    for call in ("direct", "passed", "stepped", "counted", "chained", "plain"):
        run.add(f"flow.{call}")

    def suggested():
        return {each["call"]: set(each["suggested"]) for each in report()["calls"] if each["suggested"]}

    assert suggested() == {"flow.direct": {"memory"}, "flow.plain": {"memory"}}
    text = hpcsubmit("report", "run", "--suggest").out
    assert "# flow.passed keeps its memory (used 1000 MiB of 8 GiB): the WDL works it out" in text
    assert [set(each) for each in tomllib.loads(text)["override"]] == [{"call", "memory"}] * 2
    run.add("flow.plain", "1", memory_mib=9000)
    assert suggested() == {"flow.direct": {"memory"}}
    Path("flow.wdl").rename("moved.wdl")
    assert suggested() == {} and "--wdl" in hpcsubmit("report", "run", "--suggest").out
    assert "[[override]]" in hpcsubmit("report", "run", "--suggest", "--wdl", "moved.wdl").out


def test_the_page_plots_use_against_input_size_under_the_learned_line(hpcsubmit):
    run = Recording()
    for n in range(1, 6):
        run.add("flow.map", str(n), memory=(n * 1000,), size=n << 30)
    run.add("flow.join", size=5)
    hpcsubmit("report", "run", "--html", "page.html")
    page = Path("page.html").read_text()
    assert "join: memory" not in page and "3 GiB of input: 2.93 GiB" in page
    chart = ElementTree.fromstring(re.search(r"map: memory.*?(<svg.*?</svg>)", page, re.S)[1])
    line = dict(map(float, point.split(",")) for point in chart.find(".//{*}polyline").get("points").split())
    spots = [(float(each.get("cx")), float(each.get("cy"))) for each in chart.iterfind(".//{*}circle")]
    assert len(spots) == 5 and all(0 < y - line[min(line, key=lambda at: abs(at - x))] < 8 for x, y in spots)
