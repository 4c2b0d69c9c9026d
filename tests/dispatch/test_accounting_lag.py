"""Slurm's accounting may be off, and for some seconds it has a short element of an array only under its own id."""

import os
import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from drive import bare_site, lines, sheet, task, until, wdl, wrap, write

from hpcsubmit.dispatch.pacing import Pacing
from hpcsubmit.schedulers.client import Client
from hpcsubmit.sites.catalog import plain_site

TIMES = "00:00.3|1798200551|1798200551|1798200553"


@pytest.mark.parametrize(("step", "state"), [("COMPLETED|0:0", "done"), ("OUT_OF_MEMORY|0:125", "failed")])
def test_only_a_good_end_under_its_own_id_ends_the_wait(hpcsubmit, slurm, monkeypatch, step, state):
    """The array's rows say "running" until the own id has been asked for, and after that "out of memory"."""
    bare_site("slurm")
    here = Path.cwd()
    script = f"""
        own=$(head -n 1 {here}/run/rows/1/job/.started)
        array=$(sed -n 's/.*"id": "\\([0-9]*\\)".*/\\1/p' {here}/run/jobs.jsonl)
        if [[ $* == *--jobs=$own\\ * ]]; then
            touch {here}/asked
            echo "$own|COMPLETED|0:0||{TIMES}|16?|"; echo "$own.batch|{step}|4M|{TIMES}||"
        else
            [[ -e {here}/asked ]] && first=OUT_OF_MEMORY || first=RUNNING
            echo "${{array}}_1|$first|0:0||{TIMES}|300M|short"; echo "${{array}}_2|COMPLETED|0:0||{TIMES}|300M|short"
        fi
        exit"""
    wrap(monkeypatch, "sacct", script)
    words = "--each", sheet(2), "--chunk", "1", "--retries", "0", "--wait", "--dir", "run"
    hpcsubmit("submit", wdl(task("true")), *words, expect=None)
    assert [row["state"] for row in lines("run/results.jsonl")] == [state, "done"]


@pytest.mark.parametrize("command", [("submit", "--wait"), ("run",)])
def test_the_last_word_on_a_success_keeps_to_a_raised_poll_interval(hpcsubmit, slurm, monkeypatch, command):
    write("site.toml", 'scheduler = "slurm"\npoll_interval = 3')
    write("hpcsubmit.toml", 'site = "site.toml"\nmonitor = false')
    wrap(monkeypatch, "sacct", f"date +%s.%N >>{Path.cwd()}/moments; [[ $call == 1 ]] && exit")
    hpcsubmit(*command, wdl(task("true")), "--dir", "run")
    assert min(later - earlier for earlier, later in pairwise(lines("moments"))) > 2.9


def test_the_default_poll_interval_delays_no_end():
    pacing = Pacing(plain_site("slurm").site)
    pacing.note_question()
    assert pacing.seconds_to_wait == 0


def test_without_accounting_the_controller_says_how_jobs_ended(slurm, monkeypatch):
    settings = re.sub(r"(?m)^AccountingStorage.*", "", Path(os.environ["SLURM_CONF"]).read_text())
    monkeypatch.setenv("SLURM_CONF", str(write("slurm.conf", settings).absolute()))
    assert "disabled" in subprocess.run(["sacct"], capture_output=True, text=True).stderr

    def submit(*words):
        return subprocess.check_output(["sbatch", "--parsable", *words], text=True).strip()

    array = submit("--array=1-2", "--wrap", "exit $((SLURM_ARRAY_TASK_ID - 1))")
    held, cancelled = submit("--hold", "--wrap", "true"), submit("--hold", "--wrap", "true")
    client = Client(plain_site("slurm").site)
    client.cancel([cancelled])
    until(lambda: not {array, cancelled} & {job.id for job in client.queue([array])})
    records = client.accounting([array, held, cancelled])
    client.cancel([held])
    outcomes = {(each.id, each.index): (each.outcome, each.node) for each in records}
    assert outcomes == {(array, 1): ("ok", "cpu1"), (cancelled, None): ("cancelled", "")}
