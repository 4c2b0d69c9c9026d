"""The speed of lint, render and --help, beside `miniwdl check` and `sprocket lint`, on a copy of a folder of WDL.

ShellCheck is off in both. They download imports by URL. To keep them offline, run this under `unshare -n`.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
from collections import Counter
from functools import partial
from itertools import count
from pathlib import Path

from timing import HPCSUBMIT, Cost, compare, measure, medians

MINIWDL = [Path(sys.executable).with_name("miniwdl"), "check", "--no-shellcheck"]
MOST_MEGABYTES = 300

BARE_PARSE = """
import contextlib, pathlib, sys, WDL
for path in pathlib.Path(sys.argv[1]).rglob("*.wdl"):
    with contextlib.suppress(Exception):
        WDL.parse_document(path.read_text())
"""
LIMITS = "version 1.0\n\nstruct Limits {\n  Int? cores\n  Float? gib\n  String image\n}\n"
TASK = """
task {name} {{
  input {{
    File reads
    String sample = "{name}"
    Limits limits
    Boolean thorough = false
  }}
  Int cores = select_first([limits.cores, 4])
  Float gib = select_first([limits.gib, 7.5])
  command <<<
    set -euo pipefail
    java -Xmx~{{floor(gib * 800)}}m -jar tool.jar -s ~{{sample}} ~{{if thorough then "--all" else ""}} ~{{reads}} |
      samtools sort --threads ~{{cores}} -o ~{{sample}}.bam
  >>>
  output {{
    File bam = sample + ".bam"
  }}
  runtime {{
    cpu: cores
    memory: "~{{gib}} GiB"
    time_minutes: 10 + ceil(size(reads, "GiB"))
    docker: limits.image
  }}
}}
"""
WORKFLOW = """
workflow {name} {{
  input {{
    Array[File] samples
    Limits limits = object {{ image: "lab/tool:1", gib: 12 }}
  }}
  scatter (reads in samples) {{
{calls}
  }}
}}
"""
JOINT = """version 1.0
task genotype {
  input { File own  Array[File] all }
  command <<< true >>>
  runtime { memory: "~{1 + ceil(size(own, "GiB") + size(all, "GiB"))} GiB" }
}
workflow joint {
  input { Array[File] all }
  scatter (own in all) { call genotype { input: own = own, all = all } }
}
"""


def generate(folder: Path, pipelines: int, calls: int) -> Path:
    """Each pipeline is a file of five tasks and a workflow that calls them. All share one more task."""
    folder.mkdir()
    (folder / "shared.wdl").write_text(LIMITS + TASK.format(name="check"))
    for number in range(pipelines):
        tasks = "".join(TASK.format(name=f"step{number}_{step}") for step in range(5))
        (folder / f"tasks{number}.wdl").write_text(f'version 1.0\nimport "shared.wdl"\n{tasks}')
        callees = ["shared.check", *(f"tasks{number}.step{number}_{index % 5}" for index in range(calls - 1))]
        body = "\n".join(
            f"    call {callee} as call{index} {{ input: reads = reads, limits = limits }}"
            for index, callee in enumerate(callees)
        )
        imports = f'version 1.0\nimport "shared.wdl"\nimport "tasks{number}.wdl"\n'
        (folder / f"flow{number}.wdl").write_text(imports + WORKFLOW.format(name=f"flow{number}", calls=body))
    return folder


def task_files(folder: Path) -> list[Path]:
    """The files that hold a task, the most imported last."""
    texts = {path: path.read_text(errors="replace") for path in sorted(folder.rglob("*.wdl"))}
    imported = Counter(
        (path.parent / uri).resolve() for path, text in texts.items() for uri in re.findall(r'import "(.*?)"', text)
    )
    found = [path for path, text in texts.items() if re.search(r"^task ", text, re.M)]
    return sorted(found, key=lambda path: imported[path.resolve()])


class Bench:
    def __init__(self, scratch: Path, runs: int) -> None:
        self.scratch = scratch
        self.runs = runs
        self.edits = count()

    def ours(self, *words: str | Path) -> Cost:
        env = {
            "XDG_CACHE_HOME": str(self.scratch / "cache"),
            "XDG_CONFIG_HOME": str(self.scratch),
            "HPCSUBMIT_SITE": "",
        }
        return measure([HPCSUBMIT, *words], cwd=self.scratch, env=env, accept=(0, 1))

    def cold(self, path: Path) -> Cost:
        shutil.rmtree(self.scratch / "cache", ignore_errors=True)
        return self.ours("lint", path)

    def edited(self, file: Path, command: str, path: Path) -> Cost:
        with file.open("a") as text:
            text.write(f"\n# edit {next(self.edits)}\n")
        return self.ours(command, path)

    def folder(self, folder: Path, sprocket: str | None) -> None:
        files = task_files(folder)
        changed = {"a typical": files[len(files) // 2], "the most imported": files[-1]}
        bare, cold, *edited = medians(
            lambda: measure([sys.executable, "-c", BARE_PARSE, folder]),
            lambda: self.cold(folder),
            *(partial(self.edited, file, "lint", folder) for file in changed.values()),
            runs=self.runs,
        )
        compare("lint, empty cache", cold, "a bare WDL.parse_document", bare, 1.5)
        print(f"    memory target {MOST_MEGABYTES} MB: {'met' if cold.megabytes < MOST_MEGABYTES else 'MISSED'}")
        checked = measure([*MINIWDL, *sorted(folder.rglob("*.wdl"))], limit=cold.wall * 12, accept=None)
        if checked.status:
            print("lint, empty cache: not compared with miniwdl check, which stops at the first file with an error")
        else:
            compare("lint, empty cache", cold, "miniwdl check", checked, None)
        if sprocket:
            warm, other = medians(
                lambda: self.ours("lint", folder),
                lambda: measure(
                    [sprocket, "lint", "--except=ShellCheck", folder], env={"RUST_BACKTRACE": "0"}, accept=(0, 1)
                ),
                runs=self.runs,
            )
            compare("lint, nothing changed", warm, "sprocket lint", other, 1)
        else:
            print("lint, nothing changed: not compared, since sprocket was not found")
        for (kind, file), cost in zip(changed.items(), edited, strict=True):
            compare(f"lint, {kind} task file edited ({file.name})", cost, "the empty cache", cold, 1 / 3)

    def file(self, command: str, file: Path) -> None:
        self.ours(command, file)
        ours, theirs = medians(
            lambda: self.edited(file, command, file), lambda: measure([*MINIWDL, file]), runs=self.runs + 2
        )
        compare(f"{command} {file.name} after an edit", ours, "miniwdl check", theirs, 1)

    def start(self) -> None:
        click, *costs = medians(
            lambda: measure([sys.executable, "-c", "import click"]),
            lambda: self.ours("--help"),
            lambda: self.ours("--version"),
            runs=self.runs * 5,
        )
        for option, cost in zip(("--help", "--version"), costs, strict=True):
            compare(option, cost, "importing click", click, 1.5)

    def joint_calling(self) -> None:
        """Each shard takes size() of its own file, and of the whole list."""
        (file := self.scratch / "joint.wdl").write_text(JOINT)
        costs = []
        for number in (1000, 10000):
            names = [self.scratch / f"{index}.vcf" for index in range(number)]
            for name in names:
                name.touch()
            (inputs := self.scratch / f"joint-{number}.json").write_text(json.dumps({"all": list(map(str, names))}))
            costs.append(self.ours("lint", file, "-i", inputs))
        compare("lint, ten times the inputs that each shard measures", costs[1], "the smaller", costs[0], 12)

    def growth(self, what: str, *shapes: tuple[int, int]) -> None:
        folders = [generate(self.scratch / f"{what}-{max(shape)}", *shape) for shape in shapes]
        small, large = medians(*(partial(self.cold, folder) for folder in folders), runs=self.runs)
        compare(f"lint, ten times the {what}", large, "the smaller", small, 10)
        print(f"    memory: {large.megabytes / small.megabytes:.2f} of the smaller")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: 201 generated files")
    parser.add_argument("--file", type=Path, help="a WDL file with no imports, to lint by itself")
    parser.add_argument("--sprocket", default=shutil.which("sprocket"), help="default: the one on the PATH")
    parser.add_argument("--runs", type=int, default=3, help="each value is the median of at least this many")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(scratch := Path(name), options.runs)
        task = generate(scratch / "one", 0, 0) / "shared.wdl"
        bench.ours("lint", task)
        if options.folder:
            folder = shutil.copytree(options.folder, scratch / "wdl", ignore=shutil.ignore_patterns(".*"))
        else:
            folder = generate(scratch / "wdl", 100, 12)
        bench.folder(folder, options.sprocket)
        bench.file("lint", Path(shutil.copy(options.file, scratch)) if options.file else task)
        bench.file("render", task)
        bench.start()
        bench.growth("files", (40, 12), (400, 12))
        bench.growth("calls", (1, 1000), (1, 10000))
        bench.joint_calling()


if __name__ == "__main__":
    main()
