"""`report` on the folders of real runs."""

import sys
import time
from pathlib import Path

import pytest

TASK = f"""version 1.0
task hold {{
  input {{ Int mib  Float seconds = 1.5  String after = "" }}
  command <<< '{sys.executable}' -c 'import time; held = b"x" * (~{{mib}} << 20); time.sleep(~{{seconds}})' >>>
  runtime {{ memory: "400 MiB"  time_minutes: 5 }}
  output {{ String done = "done" }}
}}
"""


@pytest.fixture(autouse=True)
def task(isolated):
    Path("hold.wdl").write_text(TASK)


def test_rows_in_a_chunk(hpcsubmit):
    Path("rows.csv").write_text("mib\n50\n120\n")
    hpcsubmit("submit", "hold.wdl", "--each=rows.csv", "--workers=2", "--scheduler=local", "--dir=run", "--wait")
    result = hpcsubmit("report", "run", "--format", "json").json
    assert [(task["shard"], task["asked_memory_mib"]) for task in result["tasks"]] == [("1", 400), ("2", 400)]
    assert [task["peak_memory_mib"] for task in result["tasks"]] == pytest.approx([60, 130], abs=15)
    assert result["peak_asked_memory_mib"] == 800
    assert result["peak_memory_mib"] <= sum(task["peak_memory_mib"] for task in result["tasks"]) + 0.01


def test_a_workflow_is_reported_and_then_planned(hpcsubmit):
    Path("inner.wdl").write_text("""version 1.0
        import "hold.wdl"
        workflow inner { scatter (n in [0]) { call hold.hold { input: mib = 60, seconds = 0.5 } }  output {} }
    """)
    Path("flow.wdl").write_text("""version 1.0
        import "inner.wdl"
        workflow flow { input { Int width }  scatter (n in range(width)) { call inner.inner } }
    """)
    hpcsubmit("run", "flow.wdl", "width=2", "--scheduler=local", "--dir=run")
    tasks = hpcsubmit("report", "run", "--format", "json").json["tasks"]
    assert sorted((task["call"], task["shard"]) for task in tasks) == [("flow.inner.hold", f"{n}-0") for n in (0, 1)]
    simulation = hpcsubmit("plan", "flow.wdl", "width=10", "--from", "run", "--format", "json").json["simulation"]
    assert simulation["basis"]["measured"] == ["flow.inner.hold"]
    assert simulation["unlimited"]["peak"]["memory_mib"] == pytest.approx(700, abs=150)

    Path("hpcsubmit.toml").write_text(hpcsubmit("report", "run", "--suggest").out)
    assert hpcsubmit("show", "flow.wdl", "--format", "json").json["calls"][0]["memory_mib"] == 256


def test_with_no_monitor_the_figures_come_from_accounting(hpcsubmit, testbed_site):
    Path("hpcsubmit.toml").write_text("monitor = false")
    hpcsubmit("submit", "hold.wdl", "mib=200", "seconds=4", "--site", testbed_site("slurm"), "--dir=run", "--wait")
    for _ in range(60):  # accounting lags
        (task,) = hpcsubmit("report", "run", "--format", "json").json["tasks"]
        if task["peak_memory_mib"]:
            break
        time.sleep(0.5)
    assert (task["source"], task["peak_memory_mib"]) == ("accounting", pytest.approx(215, abs=20))
    assert task["seconds"] >= 4
