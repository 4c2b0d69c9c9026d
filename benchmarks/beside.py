"""Each command of a benchmark, beside that of another version: python benchmarks/beside.py PROGRAM SCRIPT [WORDS...]

It suits lint.py and plan.py, whose commands change nothing but the cache. The tools that they compare with are not run.
"""

import io
import runpy
import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import timing

_measure = timing.measure


def main(other: str, script: str, scratch: str) -> None:
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: {timing.HPCSUBMIT: [], other: []})

    def measure_both(argv, *, env=None, **options) -> timing.Cost:
        if argv[0] != timing.HPCSUBMIT:
            return timing.Cost(1, 1, 1)
        cache = Path((env or {}).get("XDG_CACHE_HOME", scratch))
        words = " ".join(Path(word).name for word in argv[1:])
        times = seconds[words if cache.exists() else f"{words}, empty cache"]
        # The two have a cache each, and take turns at going first.
        programs = list(enumerate(times))
        for number, program in reversed(programs) if len(times[other]) % 2 else programs:
            own_cache = {"XDG_CACHE_HOME": str(cache / str(number))}
            cost = _measure([program, *argv[1:]], env=(env or {}) | own_cache, **options)
            times[program].append(cost.wall)
        return cost

    timing.measure = measure_both
    with redirect_stdout(io.StringIO()):
        runpy.run_path(script, run_name="__main__")
    for words, times in seconds.items():
        ours, theirs = map(statistics.median, times.values())
        print(f"{ours / theirs:.2f}  {ours:.3f} s against {theirs:.3f} s, median of {len(times[other])}: {words}")


if __name__ == "__main__":
    _, other_program, *sys.argv = sys.argv
    with tempfile.TemporaryDirectory() as folder:
        main(other_program, sys.argv[0], folder)
