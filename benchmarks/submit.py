"""Submitting to a real Slurm, beside one `sbatch` for each row: python benchmarks/submit.py [queue] [chunks] [hook]

It puts tens of thousands of jobs into the queue and cancels them, so use the testbed and not a shared cluster.
`--other PROGRAM` compares the time to fill the queue, and that of the chunks, with another version instead.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import HPCSUBMIT, Cost, beside_other, compare, measure, medians

TASK = """version 1.0
task t {
  input { Int n }
  command <<< echo ~{n} >>'%s' >>>
  runtime { memory: "200 MiB" time_minutes: 1 }
}
"""
ONE_EACH = "for n in $(seq $1); do sbatch --parsable --mem=200M -t1 -o /dev/null $2 row.sh $n || exit; done >ids"


def prepare(folder: Path, rows: int, held: bool) -> Path:
    folder.mkdir()
    (folder / "t.wdl").write_text(TASK % (folder / "ran"))
    (folder / "row.sh").write_text(f"#!/bin/bash\necho $1 >>'{folder}/ran'\n")
    (folder / "rows.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(rows)))
    (folder / "site.toml").write_text('scheduler = "slurm"\n' + '[directives]\nextra = "--hold"\n' * held)
    return folder


def submit(folder: Path, *options: str, program: str = HPCSUBMIT) -> Cost:
    words = ["submit", "t.wdl", "--each", "rows.csv", "--site", "site.toml", "--dir", "run", *options]
    return measure([program, *words], cwd=folder)


def queued(ids: list[str]) -> int:
    listed, wanted = subprocess.check_output(["squeue", "-hr", "-o%F"], text=True).split(), set(ids)
    return sum(job in wanted for job in listed)


def held(folder: Path, rows: int, ours: bool, program: str = HPCSUBMIT) -> Cost:
    """The time until all the rows are in the queue."""
    prepare(folder, rows, held=True)
    if ours:
        cost = submit(folder, "--chunk", "1", program=program)
        ids = [e["id"] for e in map(json.loads, (folder / "run/jobs.jsonl").read_text().splitlines()) if "id" in e]
    else:
        cost = measure(["bash", "-c", ONE_EACH, "-", str(rows), "--hold"], cwd=folder)
        ids = (folder / "ids").read_text().split()
    found = queued(ids)
    subprocess.run(["scancel", *ids], check=True)
    assert found == rows, f"{found} of {rows} rows are in the queue"
    return cost


def queue(top: Path, rows: int = 3375) -> None:
    held(top / "warm", 1, ours=True)
    ours, plain = held(top / "ours", rows, ours=True), held(top / "plain", rows, ours=False)
    compare(f"{rows:,} rows into the queue", ours, "one sbatch each", plain, 0.1)
    compare(f"{10 * rows:,} rows", held(top / "more", 10 * rows, ours=True), f"{rows:,} rows", ours, 10)


def queue_beside(top: Path, other: str, rows: int = 3375) -> None:
    def trial(program: str) -> Cost:
        return held(Path(tempfile.mkdtemp(dir=top), "rows"), rows, ours=True, program=program)

    beside_other(f"{rows:,} rows into the queue", trial, other, runs=7)


def chunks_beside(top: Path, other: str, rows: int = 1000) -> None:
    def trial(program: str) -> Cost:
        time.sleep(3 * random.random())  # Slurm starts jobs at fixed moments, which must not favour one version
        folder = prepare(Path(tempfile.mkdtemp(dir=top), "rows"), rows, held=False)
        return submit(folder, "--chunk", "auto", "--wait", program=program)

    beside_other(f"{rows:,} trivial rows to their end", trial, other, runs=15)


def chunks(top: Path, rows: int = 1000) -> None:
    ours, plain = (prepare(top / name, rows, held=False) for name in ("chunked", "each"))
    cost = submit(ours, "--chunk", "auto", "--wait")
    began = time.perf_counter()
    each = measure(["bash", "-c", ONE_EACH, "-", str(rows)], cwd=plain)
    while queued((plain / "ids").read_text().split()):
        time.sleep(0.5)
    each = each._replace(wall=time.perf_counter() - began)
    for folder in (ours, plain):
        ran = (folder / "ran").read_text().split()
        assert len(ran) == len(set(ran)) == rows, f"{len(ran)} rows ran in {folder.name}"
    compare(f"{rows:,} trivial rows to their end, each exactly once", cost, "one job each", each, 0.2)


def hook(top: Path) -> None:
    folder = prepare(top / "hook", 0, held=True)
    (folder / "script").touch()

    def one_job() -> Cost:
        call = tempfile.mkdtemp(dir=folder, prefix="call-")
        fields = f"cwd={call}\nscript={folder}/script\ncpu=2\nmemory_mb=4096.0\ngpuCount=1\nsingularity=/images/a.sif"
        command = 'exec "$1" -P -m hpcsubmit hook submit --site site.toml <<<"$2" >>handles'
        return measure(["bash", "-c", command, "-", sys.executable, fields], cwd=folder)

    check = [Path(sys.executable).with_name("miniwdl"), "check", "--no-shellcheck", "t.wdl"]
    ours, theirs = medians(one_job, lambda: measure(check, cwd=folder), runs=9)
    subprocess.run(["scancel", *(line.partition("@")[0] for line in (folder / "handles").read_text().split())])
    compare("the Cromwell hook, for one job", ours, "miniwdl check", theirs, 0.75)


if __name__ == "__main__":
    parts = {"queue": queue, "chunks": chunks, "hook": hook}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--other", metavar="PROGRAM")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.other:
            chunks_beside(Path(scratch), options.other)
            queue_beside(Path(scratch), options.other)
        else:
            for name in options.parts:
                parts[name](Path(scratch))
