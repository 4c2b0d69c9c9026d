"""SIF files, bare squashfs and sandbox folders, read with and without other programs."""

import io
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hpcsubmit.images import sif, squashfs
from hpcsubmit.images.catalog import Catalog
from hpcsubmit.images.facts import Unreadable
from hpcsubmit.sites.schema import Site
from hpcsubmit.system.files import watching

PACKAGES = "opt/venv/lib/python3.11/site-packages"
UNPACKED = ("-noI", "-noD", "-noF", "-noX")


def facts_of(image):
    return Catalog(Site(scheduler="slurm"), None).facts(str(image))


def sandbox(*files):
    root = Path("root").absolute()
    for name in ("bin/sh", *files):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def squash(root, *options):
    subprocess.run(["mksquashfs", root, "root.sqfs", "-quiet", "-noappend", *options], check=True, capture_output=True)
    return Path("root.sqfs").absolute()


def without(program, monkeypatch):
    Path("broken").mkdir(exist_ok=True)
    Path("broken", program).symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", f"{Path('broken').absolute()}:{os.environ['PATH']}")


@pytest.fixture
def zstd_sif(images, apptainer):
    """cuda.sif with its file system compressed in a way that the standard library cannot read."""
    shutil.copy(images / "cuda.sif", "zstd.sif")
    subprocess.run(["unsquashfs", "-q", "-o", str(offset_of("zstd.sif")), "zstd.sif"], check=True, capture_output=True)
    partition = ["--datatype", "4", "--partfs", "1", "--parttype", "2", "--partarch", "2", "--groupid", "1"]
    subprocess.run(["apptainer", "sif", "del", "4", "zstd.sif"], check=True)
    subprocess.run(
        ["apptainer", "sif", "add", *partition, "zstd.sif", squash("squashfs-root", "-comp", "zstd")], check=True
    )
    return Path("zstd.sif").absolute()


def offset_of(path):
    with open(path, "rb") as file:
        return sif.read_contents(file).squashfs


def test_real_sifs_are_read_with_no_program_at_all(images, monkeypatch):
    monkeypatch.setenv("PATH", "")
    cuda, plain = facts_of(images / "cuda.sif"), facts_of(images / "plain.sif")
    assert (cuda.cuda, cuda.cuda_version, cuda.nvcc, cuda.source, cuda.problem) == (True, "12.2", True, "files", "")
    assert "/usr/local/cuda/bin/nvcc" in cuda.evidence
    assert (plain.cuda, plain.nvcc, plain.rocm, plain.bash, plain.certain) == (False, False, False, True, True)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ((), (False, None, False, False)),
        (("usr/local/cuda/lib64/libcudart.so.12",), (True, "12", False, False)),
        (("usr/local/cuda-11.8/lib64/libcudart.so.11.0",), (True, "11.8", False, False)),
        (("usr/lib/libcudart.so.11.0",), (True, "11", False, False)),
        (("a/libcudart.so.12.4.127", "b/libcudart.so.11.8.89"), (True, "11.8", False, False)),
        ((f"{PACKAGES}/nvidia/cu13/lib/libcudart.so.13",), (True, "13", False, False)),
        ((f"{PACKAGES}/nvidia_cuda_runtime_cu12-12.1.105.dist-info/RECORD",), (True, "12.1", False, False)),
        ((f"{PACKAGES}/torch/lib/libtorch_cuda.so",), (True, None, False, False)),
        (("opt/conda/conda-meta/cudatoolkit-11.1.1-h6.json", "opt/conda/bin/nvcc"), (True, "11.1", True, False)),
        (
            (f"{PACKAGES}/torch/cuda/nvcc/x.py", f"{PACKAGES}/nvidia_ml_py-12.5.dist-info/x"),
            (False, None, False, False),
        ),
        (("usr/local/cuda-12.2/README", "usr/lib/libcuda.so.1"), (False, None, False, False)),
        (("opt/rocm/lib/libamdhip64.so.6",), (False, None, False, True)),
        (("usr/lib/x86_64-linux-gnu/libamdhip64.so.5",), (False, None, False, None)),
        (("usr/lib/x86_64-linux-gnu/librocblas.so.0",), (False, None, False, True)),
    ],
)
def test_files_as_evidence(files, expected):
    facts = facts_of(sandbox(*files))
    assert (facts.cuda, facts.cuda_version, facts.nvcc, facts.rocm) == expected


def test_an_image_meant_for_a_gpu_may_have_cuda_linked_in():
    root = sandbox(".singularity.d/env/10-docker2singularity.sh")
    script = 'export NVIDIA_VISIBLE_DEVICES="${NVIDIA_VISIBLE_DEVICES:-"all"}"\n'
    (root / ".singularity.d/env/10-docker2singularity.sh").write_text(script)
    assert (facts_of(root).cuda, facts_of(root).nvcc) == (None, False)


def test_a_sandbox_is_stamped_folder_by_folder_and_its_links_are_not_followed(tmp_path):
    root = sandbox("usr/lib/x")
    (tmp_path / "libcudart.so.12").touch()
    (root / "host").symlink_to(tmp_path)
    catalog = Catalog(Site(scheduler="slurm"), None)
    for _ in ("worked out", "remembered"):
        with watching() as stamps:
            assert catalog.facts(str(root)).cuda is False
        assert {str(root), str(root / "usr/lib")} <= stamps.keys()


@pytest.mark.parametrize("options", [("-comp", "gzip"), ("-comp", "xz"), ("-comp", "lzma"), UNPACKED])
def test_the_listing_is_whole(images, options):
    root = sandbox(*(f"big/{'n' * 60}{index}" for index in range(1200)), "a/b/c/d/é x")
    (root / "empty").mkdir()
    (root / "link").symlink_to("a")
    os.link(root / "bin/sh", root / "hard")
    with squash(root, *options).open("rb") as file:
        assert sorted(squashfs.list_paths(file)) == sorted(f"/{path.relative_to(root)}" for path in root.rglob("*"))


def test_other_compressions_fall_back_step_by_step(zstd_sif, monkeypatch):
    listed = facts_of(zstd_sif)
    without("unsquashfs", monkeypatch)
    probed = facts_of(zstd_sif)
    without("apptainer", monkeypatch)
    stated = facts_of(zstd_sif)
    assert [(facts.source, facts.cuda_version, facts.nvcc, facts.rocm) for facts in (listed, probed, stated)] == [
        ("files", "12.2", True, False),
        ("probe", "12.2", True, False),
        ("config", "12.2", None, None),
    ]
    assert "zstd" in stated.problem


def test_an_overlay_leaves_absence_unproved(images, apptainer):
    shutil.copy(images / "plain.sif", "a.sif")
    Path("overlay").write_bytes(bytes(4096))
    partition = ["--datatype", "4", "--partfs", "2", "--parttype", "4", "--partarch", "2"]
    subprocess.run(["apptainer", "sif", "add", *partition, "a.sif", "overlay"], check=True)
    facts = facts_of(Path("a.sif").absolute())
    assert (facts.cuda, facts.bash) == (None, True)
    assert "overlay" in facts.problem


@pytest.mark.parametrize(
    ("length", "problem"), [(0, "is empty"), (60, "truncated"), (5000, "truncated"), (-9, "truncated")]
)
def test_a_truncated_sif_is_unchecked(images, tmp_path, length, problem):
    (tmp_path / "a.sif").write_bytes((images / "plain.sif").read_bytes()[:length])
    facts = facts_of(tmp_path / "a.sif")
    assert (facts.cuda, facts.source) == (None, "name")
    assert problem in facts.problem


def test_what_is_no_image_is_unchecked(tmp_path):
    os.mkfifo("pipe.sif")
    Path("page.sif").write_text("<html>")
    Path("folder").mkdir()
    problems = {
        "pipe.sif": "neither",
        "page.sif": "not a SIF",
        "folder": "not the root",
        "no": "not exist",
        "\0": "null",
    }
    for name, problem in problems.items():
        assert problem in facts_of(tmp_path / name).problem


def damage(places):
    return st.lists(st.tuples(places, st.binary(min_size=1, max_size=8) | st.just(b"\xff" * 8)), min_size=1, max_size=4)


def listing_or_refusal(data, edits):
    data = bytearray(data)
    for at, patch in edits:
        data[at : at + len(patch)] = patch
    file = io.BytesIO(data)
    try:
        start = sif.read_contents(file).squashfs
        return [] if start is None else list(squashfs.list_paths(file, start))
    except Unreadable as error:
        return str(error)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.data())
def test_damaged_sif_headers_raise_nothing_else(images, data):
    start = offset_of(images / "cuda.sif")
    edits = data.draw(damage(st.integers(0, 127) | st.integers(4096, 6436) | st.integers(start, start + 95)))
    assert isinstance(listing_or_refusal((images / "cuda.sif").read_bytes(), edits), list | str)


def test_damaged_tables_raise_nothing_else(images):
    image = squash(sandbox("a/b/c/d", "a/e/f", "g/h"), *UNPACKED, "-nopad").read_bytes()

    @settings(max_examples=600)
    @given(damage(st.integers(0, len(image) - 1)))
    def check(edits):
        outcome = listing_or_refusal(image, edits)
        assert isinstance(outcome, str) or len(outcome) < 1000

    check()
