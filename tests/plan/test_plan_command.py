"""`plan` as a user runs it."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from hpcsubmit.plan import ceiling, simulation

TASK = """
task job {
  input {
    Int gib = 1
    Int cores = 1
    Int cards = 0
    Int? minutes
    Array[String?] after = []
  }
  command <<< >>>
  runtime { memory: "~{gib} GiB"  cpu: cores  gpuCount: cards  time_minutes: minutes }
  output {
    String done = read_string(stdout())
    Array[String] parts = read_lines(stdout())
  }
}
"""
FAN = """
input { Int width }
scatter (i in range(width)) {
  call job as map { input: gib = 6, cores = 2, minutes = 8 }
  call job as sort { input: gib = 3, cores = 3, minutes = 2, after = [map.done] }
}
call job as join { input: gib = 40, minutes = 30, after = sort.done }
"""
# The last call waits for the first only by way of the middle one.
BRIDGE = """
input { Boolean wanted }
call job as first { input: gib = 10 }
if (wanted) { call job as middle { input: gib = 12, after = [first.done] } }
call job as last { input: gib = 7, after = [middle.done] }
"""


def write(body, name="flow", head=""):
    Path(f"{name}.wdl").write_text(f"version 1.0\n{head}\nworkflow {name} {{\n{body}\n}}\n{TASK}")
    return f"{name}.wdl"


@pytest.fixture
def plan(hpcsubmit):
    return lambda body, *words, **how: hpcsubmit("plan", write(body), *words, "--format", "json", **how).json


def gib(result):
    return result["peak"]["memory_mib"] / 1024, result["peak_bound"]["memory_mib"]


def test_the_peak_is_not_the_widest_level(plan):
    result = plan("""
        call job as alone { input: gib = 9, cards = 1 }
        call job as light { input: cores = 8 }
        call job as heavy { input: gib = 25, after = [light.done] }
    """)
    assert result["peak"] == {"memory_mib": 34 * 1024, "cpu": 9, "gpus": 1}
    assert result["peak_calls"]["memory_mib"] == {"flow.heavy": 1, "flow.alone": 1}
    assert result["peak_calls"]["cpu"] == {"flow.light": 1, "flow.alone": 1}
    assert (result["largest"]["cpu"], result["largest_call"]["cpu"]) == (8, "flow.light")
    assert result["unknown"] == []


def test_a_billion_equal_shards_are_counted(plan):
    result = plan(FAN, "width=1000000000", "--cpus", 1000, "--overhead", 0)
    assert result["peak"] == {"memory_mib": 6 * 1024 * 10**9, "cpu": 3 * 10**9, "gpus": 0}
    assert result["simulation"]["given"]["elapsed_seconds"] == pytest.approx((2 * 8 + 3 * 2) * 60 * 10**6, rel=0.01)


def test_unequal_shards_are_told_apart(plan):
    assert gib(plan("scatter (n in [1, 5, 5, 20]) { call job { input: gib = n } }")) == (31, "exact")


def test_a_sub_workflow_starts_and_ends_as_a_whole(hpcsubmit):
    inner = """
        input { String late }
        call job as free { input: gib = 2 }
        call job as bound { input: gib = 3, after = [late] }
        output { String early = free.done }
    """
    write(inner, "inner")
    outer = """
        call job as before { input: gib = 4 }
        call inner.inner { input: late = before.done }
        call job as next { input: gib = 4, after = [inner.early] }
    """
    assert gib(hpcsubmit("plan", write(outer, head='import "inner.wdl"'), "--format", "json").json) == (5, "exact")


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [('{"flow.wanted": true}', (12, "exact")), ('{"flow.wanted": false}', (17, "exact")), ("{}", (17, "at most"))],
)
def test_a_skipped_call_makes_nothing_wait(plan, inputs, expected):
    Path("inputs.json").write_text(inputs)
    assert gib(plan(BRIDGE, "-i", "inputs.json")) == expected


def test_too_many_open_conditions_give_no_bound(plan, monkeypatch):
    monkeypatch.setattr(ceiling, "MOST_CALLS_TRIED", 1)
    assert gib(plan(BRIDGE)) == (12, "about")


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("fast", "!fast", 9),
        ("!defined(mode)", "defined(mode)", 9),
        ('test.done == "a"', 'test.done != "a"', 9),
        ('test.done == "a"', 'test.done != "b"', 15),
    ],
)
def test_opposite_branches_never_run_together(plan, one, other, expected):
    result = plan(f"""
        input {{ Boolean fast = true  String? mode }}
        call job as test
        if ({one}) {{ call job as one {{ input: gib = 6, cores = 4, minutes = 1, after = [test.done] }} }}
        if ({other}) {{ call job as other {{ input: gib = 9, minutes = 1, after = [test.done] }} }}
    """)
    assert gib(result) == (expected, "at most")
    assert result["largest"]["cpu"] == 4
    assert result["simulation"]["unlimited"]["peak"]["memory_mib"] == expected * 1024


def test_an_unknown_width_is_named_with_what_settles_it(plan, hpcsubmit):
    result = plan(FAN)
    assert gib(result) == (40, "at least")
    assert result["peak_bound"]["gpus"] == "exact"
    said = "width of map and sort (counted as 1 shard): needs input flow.width; give it, or --width map=N"
    assert said in hpcsubmit("plan", "flow.wdl").out
    assert gib(plan(FAN, "--width", "map=50")) == gib(plan(FAN, "width=50")) == (300, "exact")


def test_widths_of_a_scatter_in_a_scatter(plan):
    body = "call job as cut\nscatter (a in cut.parts) { scatter (b in read_lines(a)) { call job as leaf } }"
    assert plan(body)["unknown"][0]["help"] == "give --width leaf=NxN"
    assert gib(plan(body, "--width", "leaf=4")) == (4, "at least")
    assert gib(plan(body, "--width", "leaf=3x4")) == (12, "exact")


def test_an_unknown_size_is_named_with_what_settles_it(plan):
    body = 'input { File reads }\ncall job { input: gib = ceil(size(reads, "GiB")) + 2 }'
    result = plan(body)
    assert gib(result) == (0, "at least")
    assert result["peak_bound"]["cpu"] == "exact"
    assert [(each["kind"], each["help"]) for each in result["unknown"]] == [("memory_mib", "give --assume-size")]
    assert gib(plan(body, "--assume-size", "5GiB")) == (7, "exact")


def test_a_missing_import_makes_a_lower_bound(hpcsubmit):
    out = hpcsubmit("plan", write("call job\ncall gone.other", head='import "gone.wdl"')).out
    assert "at least 1 GiB" in out
    assert "calls left out" in out


def test_overrides_count_and_default_times_are_no_durations(plan, hpcsubmit):
    Path("hpcsubmit.toml").write_text('[defaults]\ntime = "4h"\n[[override]]\ncall = "job"\nmemory = "9 GiB"')
    result = plan("call job")
    assert (gib(result), result["simulation"]) == ((9, "exact"), None)
    assert "No simulation: no call states a time" in hpcsubmit("plan", "flow.wdl").out


def test_calls_with_no_time_are_named(hpcsubmit):
    out = hpcsubmit("plan", write("call job as timed { input: minutes = 5 }\ncall job as untimed")).out
    assert "No time is known, so none is counted, for untimed." in out


def test_a_simulation_that_can_be_checked_by_hand(plan):
    """Two rounds of five maps; then the ten sorts, three at a time; then the join. Each job takes a minute more."""
    result = plan(FAN, "width=10", "--cpus", 10, "--overhead", "1m")["simulation"]
    assert result["unlimited"]["elapsed_seconds"] == (9 + 3 + 31) * 60
    assert result["given"]["elapsed_seconds"] == (2 * 9 + 4 * 3 + 31) * 60
    assert result["given"]["peak"] == {"memory_mib": 40 * 1024, "cpu": 10, "gpus": 0}
    assert result["given"]["utilisation"] == {"memory_mib": None, "cpu": round(250 / 610, 4), "gpus": None}
    assert result["cpu_hours"] == round(250 / 60, 4)
    assert [each["call"] for each in result["critical_path"]] == ["flow.map", "flow.sort", "flow.join"]


def test_enough_is_within_a_tenth_and_less_is_not(plan):
    def elapsed(cpu, memory_mib):
        result = plan(FAN, "width=10", "--cpus", cpu, "--memory", f"{memory_mib}MiB")
        return result["simulation"]["given"]["elapsed_seconds"]

    result = plan(FAN, "width=10")["simulation"]
    least, limit = result["enough"]["allocation"], 1.1 * result["unlimited"]["elapsed_seconds"]
    assert (least["cpu"], least["memory_mib"]) == (20, 60 * 1024)
    assert elapsed(20, 60 * 1024) <= limit < min(elapsed(19, 60 * 1024), elapsed(20, 59 * 1024))


def test_a_job_does_not_span_nodes(plan):
    body = "scatter (i in range(4)) { call job { input: cores = 3, minutes = 1 } }"
    pool = plan(body, "--cpus", 12, "--overhead", 0)["simulation"]
    nodes = plan(body, "--nodes", 3, "--cpus", 4, "--overhead", 0)["simulation"]
    assert (pool["given"]["elapsed_seconds"], nodes["given"]["elapsed_seconds"]) == (60, 120)
    assert nodes["enough"]["allocation"]["nodes"] == 4


def test_nodes_come_from_the_first_queue_that_holds_every_job(plan, examples):
    def allocation(cards, *words):
        body = f"call job {{ input: cards = {cards}, minutes = 30 }}"
        result = plan(body, "--site", examples / "lab.toml", "--nodes", 2, *words)["simulation"]
        return result["given"]["allocation"], result["gpu_hours"]

    assert allocation(0) == ({"nodes": 2, "memory_mib": 65536, "cpu": 16, "gpus": 0}, 0)
    assert allocation(2) == ({"nodes": 2, "memory_mib": 262144, "cpu": 32, "gpus": 2}, 1)
    assert allocation(0, "--queue", "gpu")[0]["cpu"] == 32


@pytest.mark.parametrize("allocation", [("--cpus", 50), ("--nodes", 3, "--cpus", 7, "--memory", "41GiB")])
def test_playing_rounds_together_changes_little(plan, monkeypatch, allocation):
    coarse = plan(FAN, "width=20000", *allocation)["simulation"]["given"]
    monkeypatch.setattr(simulation, "GRAIN", 0)
    fine = plan(FAN, "width=20000", *allocation)["simulation"]["given"]
    assert coarse["elapsed_seconds"] == pytest.approx(fine["elapsed_seconds"], rel=0.01)
    assert coarse["peak"]["cpu"] == fine["peak"]["cpu"]


def test_chunk_advice_is_what_submit_would_choose(plan, hpcsubmit, examples):
    site = ("--site", examples / "lab.toml")
    assert plan(FAN, "width=20", *site)["simulation"]["chunks"] == []
    advice = plan(FAN, "width=600", *site)["simulation"]["chunks"]
    assert [(each["call"], each["workers"]) for each in advice] == [("flow.map", 8), ("flow.sort", 5)]
    Path("rows.csv").write_text("gib,cores,minutes\n" + "6,2,8\n" * 600)
    Path("job.wdl").write_text(f"version 1.0\n{TASK}")
    said = hpcsubmit("submit", "job.wdl", *site, "--each", "rows.csv", "--chunk", "auto", "--workers", 8, "--dry-run")
    assert f"go {advice[0]['chunk']} to a job" in said.err


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["--memory", "32GiB"], 1, "the allocation has 32 GiB, too little for flow.join (40 GiB)"),
        (["--nodes", 9, "--cpus", 2], 1, "a node has 2 cores, too little for flow.sort (3 cores)"),
        (["--nodes", 2], 2, "the site does not say how large its nodes are"),
        (["--queue", "big"], 2, "the site has no queue `big`"),
        (["--width", "mapp=3"], 2, "did you mean `map`?"),
        (["--width", "map"], 2, "is not CALL=N"),
        (["--width", "join=3"], 0, "--width join does nothing"),
        (["--from", "."], 2, "is not a run folder"),
        (["--html", "absent/plan.html"], 2, "cannot be written"),
    ],
)
def test_bad_input(hpcsubmit, words, code, message):
    assert message in hpcsubmit("plan", write(FAN), "width=2", *words, expect=code).err


def test_a_job_that_fits_no_queue_fails_after_the_plan(hpcsubmit, examples):
    outcome = hpcsubmit("plan", write("call job { input: gib = 900 }"), "--site", examples / "lab.toml", expect=1)
    assert "900 GiB" in outcome.out
    assert "flow.job: no queue fits" in outcome.err


def test_a_cycle_is_named(hpcsubmit):
    body = "call job as a { input: after = [b.done] }\ncall job as b { input: after = [a.done] }"
    error = hpcsubmit("plan", write(body), expect=2).err
    assert all(word in error for word in ("flow.wdl:3", "cycle", "flow.a", "flow.b"))


def test_files_with_little_to_plan(hpcsubmit):
    assert "no call runs" in hpcsubmit("plan", write("if (false) { call job }"), "--html", "plan.html").out
    Path("one.wdl").write_text(f"version 1.0\n{TASK}")
    assert "1 job from 1 call" in hpcsubmit("plan", "one.wdl").out
    Path("two.wdl").write_text(f"version 1.0\n{TASK}{TASK.replace('task job', 'task other')}")
    assert "has no workflow" in hpcsubmit("plan", "two.wdl", expect=2).err


def test_the_page_stands_alone_and_stays_small(hpcsubmit):
    body = FAN + 'if (read_boolean("<script>")) { call job as maybe { input: minutes = 1 } }'
    hpcsubmit("plan", write(body), "width=100000", "--cpus", 64, "--html", "plan.html")
    text = Path("plan.html").read_text()
    page = ElementTree.fromstring(text[text.index("<body>") : text.index("</html>")])
    assert [svg.get("aria-label") for svg in page.iter("svg")] == ["Jobs", "Memory", "By cores", "By memory"]
    assert "&lt;script&gt;" in text
    assert not any(word in text for word in ("<script", "src=", "href=", "url("))
    assert len(text) < 200_000
