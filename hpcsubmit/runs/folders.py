"""Choosing and opening the folder of a run."""

import os
import time
from pathlib import Path

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.source import Place
from hpcsubmit.schedulers.client import Client
from hpcsubmit.system.files import RUN_FILE, RUNS_FOLDER, read_ends, shown

LEADER_ID = "leader-id"
RESULTS_FILE = "results.jsonl"


def new_folder(given: Path | None, name: str) -> Path:
    """Never one that holds anything."""
    if given is None:
        stem = Path(os.path.abspath(RUNS_FOLDER), f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
        return stem if not stem.exists() else stem.with_name(f"{stem.name}-{os.urandom(2).hex()}")
    if (given / RUN_FILE).exists():
        help = "add --resume to go on with it, or choose another --dir"
        raise InputError("holds a run already", Place(shown(given)), help)
    # A run that was killed before it wrote its first file leaves an empty jobs folder.
    if given.exists() and (
        not given.is_dir() or any(path.name != "jobs" and path.suffix != ".tmp" for path in given.iterdir())
    ):
        raise InputError("is not an empty folder", Place(shown(given)), "choose another --dir")
    return Path(os.path.abspath(given))


def latest_folder(name: str) -> Path:
    found = sorted(path.parent for path in Path(RUNS_FOLDER).glob(f"{name}-[0-9]*/{RUN_FILE}"))
    if not found:
        raise InputError(f"there is no run of {name} in {RUNS_FOLDER} to resume", help="name its folder with --dir")
    return found[-1]


def leader_id(folder: Path) -> str:
    """Of the job that `run --leader` last submitted for this folder; empty if there is none."""
    return read_ends(folder / LEADER_ID, 200).strip()


def leader_state(job_id: str, client: Client) -> str | None:
    """None once it has left the queue."""
    return next((job.state for job in client.queue([job_id]) if job.id == job_id), None)
