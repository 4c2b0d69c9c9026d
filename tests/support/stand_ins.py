"""Programs that stand in for a GPU node's, and small workflows."""

import os
import tomllib
from pathlib import Path


def program(name, body):
    """Write an executable into ./bin, which `on_path` puts first."""
    path = Path("bin", name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")


def nvidia_smi(name="NVIDIA H200", driver="580.178.04", capability="9.0"):
    """Answers as the real one did on a node with one H200. Like that, it ignores CUDA_VISIBLE_DEVICES."""
    return program(
        "nvidia-smi",
        f"""case "$*" in
        -L) echo 'GPU 0: {name} (UUID: GPU-0a1b)' ;;
        *compute_cap*) echo {capability} ;;
        *) echo '0, {name}, {driver}' ;;
        esac""",
    )


def recorded_h100():
    """Writes an nvidia-smi and an nvcc that replay a real machine's answers, and fail on any other question."""
    for name, answers in tomllib.loads(Path(__file__).with_name("h100.toml").read_text()).items():
        cases = "".join(f'"{words}") echo "{answer}" ;;\n' for words, answer in answers.items())
        # The card has both a number and a UUID.
        program(name, f'case $(echo "$*" | sed s/=GPU-5b773b6f/=0/) in\n{cases}*) exit 2 ;;\nesac')


def task(command="true", name="t", inputs="", **runtime):
    """Write NAME.wdl. Strings are quoted; the job is small."""
    runtime = {"memory": "1 GiB", "time_minutes": 5, **runtime}
    keys = " ".join(
        f'{key}: "{value}"' if isinstance(value, str | Path) else f"{key}: {value}" for key, value in runtime.items()
    )
    text = f"version 1.0\ntask {name} {{\ninput {{ {inputs} }}\ncommand <<<\n{command}\n>>>\nruntime {{ {keys} }}\n}}\n"
    Path(f"{name}.wdl").write_text(text)
    return f"{name}.wdl"


def amend(site, table, line):
    """Add a line to a table of a site file."""
    site.write_text(site.read_text().replace(f"[{table}]\n", f"[{table}]\n{line}\n"))
    return site
