"""Every test runs in an empty folder with its own home. Tests on real parts ask for a testbed fixture."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

TESTBED = Path(os.environ.get("HPCSUBMIT_TESTBED", "/var/tmp/hpcsubmit-testbed"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """One cache for the session, so that each WDL grammar is built once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, shared_cache, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("SLURM_", "SBATCH_", "MINIWDL", "DOCKER_")) or name in ("HPCSUBMIT_SITE", "NO_COLOR"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_cache))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)


def need(present, what):
    """Skip a test whose part of the testbed is not up; in CI, fail it."""
    if not present:
        reason = f"needs the testbed's {what}: see docs/development.md"
        (pytest.fail if os.environ.get("HPCSUBMIT_REQUIRE_TESTBED") else pytest.skip)(reason)


def answers(*argv):
    return shutil.which(argv[0]) and subprocess.run(argv, capture_output=True, timeout=60).returncode == 0


@pytest.fixture
def slurm(monkeypatch):
    conf = TESTBED / "slurm/slurm.conf"
    monkeypatch.setenv("SLURM_CONF", str(conf))
    need((TESTBED / "run/slurmctld.pid").exists() and answers("scontrol", "ping"), "Slurm")


@pytest.fixture
def sge(monkeypatch):
    variables = {"ROOT": str(TESTBED / "sge"), "CELL": "default", "QMASTER_PORT": "16444", "EXECD_PORT": "16445"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SGE_{name}", value)
    need((TESTBED / "run/sge_qmaster.pid").exists() and answers("qconf", "-sql"), "Grid Engine")


@pytest.fixture
def images():
    """The folder of plain.sif and cuda.sif. The modules that bring Apptainer and CUDA are there too."""
    need((TESTBED / "images/cuda.sif").exists() and (TESTBED / "modules/lmod.sh").exists(), "images and modules")
    return TESTBED / "images"


@pytest.fixture
def apptainer(images, monkeypatch):
    """Apptainer on the PATH, as its module would put it there."""
    monkeypatch.setenv("PATH", f"{TESTBED}/modules/apptainer/bin:{os.environ['PATH']}")
    monkeypatch.setenv("APPTAINER_NO_PRIVS", "1")


@pytest.fixture
def registry():
    """The address of a registry that holds testbed/plain:1 and testbed/cuda:1."""
    with socket.socket() as probe:
        need(probe.connect_ex(("127.0.0.1", 15000)) == 0, "registry")
    return "127.0.0.1:15000"
