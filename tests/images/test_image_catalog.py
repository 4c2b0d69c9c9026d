"""The lock file, pulls and the order of sources, against a real registry and the real runtime."""

import fcntl
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from wdl_texts import task, wdl

from hpcsubmit.images.catalog import Catalog
from hpcsubmit.images.facts import ImageFacts
from hpcsubmit.images.lock import LOCK_FILE, read_lock, write_lock
from hpcsubmit.images.store import cached_sif, pull
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.sites.schema import Site
from hpcsubmit.system.files import watching

SAMPLE = Path(__file__).with_name("format-1.lock")


def site_with(cache="cache", modules=None, **container):
    return Site(scheduler="slurm", container={"cache": os.path.abspath(cache), **container}, modules=modules or {})


@pytest.fixture
def lock(tmp_path):
    return tmp_path / LOCK_FILE


class OwnRegistry:
    """A real registry that a test may push to and stop."""

    def __init__(self, images):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.images, self.image = images, f"docker://127.0.0.1:{port}/lab/tool:1"
        Path("registry.yml").write_text(
            f"version: 0.1\nstorage: {{inmemory: {{}}}}\nhttp: {{addr: '127.0.0.1:{port}'}}"
        )
        self.server = subprocess.Popen(["docker-registry", "serve", "registry.yml"], stderr=subprocess.DEVNULL)
        for _ in range(400):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.025)

    def push(self, name):
        archive = f"docker-archive:{self.images / name}.tar"
        subprocess.run(["skopeo", "copy", "--quiet", "--dest-tls-verify=false", archive, self.image], check=True)

    def stop(self):
        self.server.kill()
        self.server.wait()


@pytest.fixture
def own(images, registry):
    server = OwnRegistry(images)
    yield server
    server.stop()


def test_format_1_opens_anywhere_and_is_written_back_the_same(tmp_path, lock):
    shutil.copy(SAMPLE, lock)
    facts = read_lock(lock)
    assert facts[str(tmp_path / "images/tool.sif")].cuda is False
    assert Catalog(site_with(), lock).facts("docker://lab/hic:1").cuda_version == "12.2"
    write_lock(lock, dict(reversed(facts.items())))
    assert lock.read_text() == SAMPLE.read_text()


def test_only_paths_in_the_checkout_are_relative(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    (tmp_path / "repo/wdl").mkdir()
    lock = tmp_path / "repo/wdl" / LOCK_FILE
    facts = ImageFacts(source="files", evidence=('odd \x1b"\\\n',), certain=True)
    entries = dict.fromkeys([str(tmp_path / 'repo/a "é".sif'), "/data/b.sif"], facts)
    write_lock(lock, entries | {"docker://ubuntu": ImageFacts()})
    assert '"../a ' in lock.read_text() and '"/data/b.sif"' in lock.read_text()
    assert read_lock(lock) == entries


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("format = 1\n<<<<<<< HEAD\n", "not valid TOML", 2),
        ("format = 2\nnew = 1\n", "later hpcsubmit", 1),
        ('format = 1\n[image."/a.sif"]\nsource = "files"\ncuda = "no"\n', "boolean", 4),
    ],
)
def test_a_bad_lock_is_placed_and_never_overwritten(lock, text, message, line):
    lock.write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        Catalog(site_with(), lock).lock(["/a.sif"])
    assert (caught.value.place.line, lock.read_text()) == (line, text)
    facts = Catalog(site_with(), lock).facts("docker://ubuntu")
    assert facts.cuda is False and message in facts.problem


def test_the_registry_is_asked_only_when_online(registry, lock):
    image = f"docker://{registry}/testbed/cuda:1"
    with watching() as stamps:
        assert Catalog(site_with(), lock).facts(image).source == "name"
    assert stamps == {str(lock): None, str(cached_sif(image, site_with())): None}
    facts = Catalog(site_with(), lock, online=True).facts(image)
    assert (facts.source, facts.cuda_version, facts.nvcc) == ("config", "12.2", None)
    pinned = Catalog(site_with(), lock, online=True).facts(f"docker://{registry}/testbed/cuda@{facts.digest}")
    assert pinned == facts


def test_lock_keeps_other_entries_and_leaves_out_failures(registry, images, lock):
    shutil.copy(SAMPLE, lock)
    good = [f"docker://{registry}/testbed/plain:1", str(images / "cuda.sif")]
    bad = [f"docker://{registry}/testbed/none:1", "docker://Bad Name", f"oras://{registry}/a:1", "/no/such.sif"]
    before = read_lock(lock)
    found = Catalog(site_with(), lock).lock(good + bad)
    assert [image for image, facts in found.items() if facts.problem] == bad
    assert read_lock(lock) == before | {image: found[image] for image in good}
    assert found[good[0]].cuda is None


def test_the_lock_outlives_the_registry_and_the_cache(own, apptainer, lock):
    own.push("plain")
    pull(own.image, site_with())
    recorded = Catalog(site_with(), lock).record(own.image)
    assert (recorded.cuda, recorded.source, recorded.digest[:7]) == (False, "files", "sha256:")
    elsewhere = site_with("empty")
    assert Catalog(elsewhere, lock, online=True).facts(own.image) == recorded
    assert Catalog(elsewhere, lock).lock([own.image]) == {own.image: recorded}
    own.stop()
    assert Catalog(elsewhere, lock).facts(own.image) == recorded
    assert Catalog(elsewhere, lock, online=True).facts(own.image).cuda is False
    assert "cannot be reached" in Catalog(elsewhere, lock).lock([own.image])[own.image].problem
    assert read_lock(lock) == {own.image: recorded}


def test_a_tag_that_moves(own, apptainer, lock):
    own.push("plain")
    sif = pull(own.image, site_with())
    old = Catalog(site_with(), lock).record(own.image)
    own.push("cuda")
    new = Catalog(site_with("empty"), lock, online=True).facts(own.image)
    assert (new.cuda, new.source) == (True, "config")
    # Jobs still run the SIF that was pulled, so its files must not be filed under the new digest.
    assert Catalog(site_with(), lock).record(own.image) == old
    sif.unlink()
    pull(own.image, site_with())
    again = Catalog(site_with(), lock).record(own.image)
    assert (again.nvcc, again.digest) == (True, new.digest)


def test_concurrent_pulls_fetch_once_and_clear_stale_parts(registry, apptainer, tmp_path):
    wrapper = tmp_path / "my runtime"
    wrapper.write_text(f'#!/bin/sh\necho pull >>{tmp_path}/calls\nexec apptainer "$@"\n')
    wrapper.chmod(0o755)
    image, site = f"docker://{registry}/testbed/cuda:1", site_with("a 'cache' %", runtime=str(wrapper))
    sif = cached_sif(image, site)
    sif.parent.mkdir()
    Path(f"{sif}.77.part").write_text("interrupted")
    with open(f"{sif}.lock", "w") as held, ThreadPoolExecutor() as pool:
        fcntl.flock(held, fcntl.LOCK_EX)
        pulls = [pool.submit(pull, image, site) for _ in range(3)]
        time.sleep(0.3)
        assert Path(f"{sif}.77.part").exists()
        held.close()
        assert [each.result() for each in pulls] == [sif] * 3
    assert Path("calls").read_text() == "pull\n"
    assert sorted(os.listdir(sif.parent)) == [sif.name, f"{sif.name}.lock"]
    assert Catalog(site, None).facts(image).nvcc


@pytest.mark.parametrize("init", ["lmod.sh", "envmodules.sh"])
def test_the_runtime_may_come_from_a_module(registry, images, init):
    site = site_with(modules={"init": str(images.parent / "modules" / init), "load": ["apptainer"]})
    assert pull(f"docker://{registry}/testbed/plain:1", site).is_file()


@pytest.mark.parametrize("name", ["apptainer", "singularity"])
def test_either_name_of_the_runtime_will_do(registry, apptainer, tmp_path, monkeypatch, name):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:/usr/bin:/bin")
    monkeypatch.setenv("APPTAINER_PULLDIR", str(tmp_path / "elsewhere"))
    assert pull(f"docker://{registry}/testbed/plain:1", site_with()).is_file()


@pytest.mark.parametrize(
    ("runtime", "complaint"),
    [(None, "manifest unknown"), ("none", "no container runtime"), ("nope", "nope: command not")],
)
def test_a_failed_pull_says_why_and_leaves_no_image(registry, apptainer, runtime, complaint):
    with pytest.raises(HpcsubmitError, match=complaint):
        pull(f"docker://{registry}/testbed/plain:none", site_with(runtime=runtime))
    assert [path.suffix for path in Path("cache").iterdir()] == [".lock"]


# The commands


def workflow(image, path="t.wdl"):
    Path(path).parent.mkdir(exist_ok=True)
    runtime = f'docker: "{image}" gpuCount: 1 time_minutes: 5 memory: "1 GiB"'
    Path(path).write_text(f"version 1.0\ntask t {{ input {{ String? tag }} command {{}} runtime {{ {runtime} }} }}")
    return path


def test_lint_finds_the_image_without_cuda_after_the_registry_stops(hpcsubmit, own, apptainer, lock):
    def lint():
        findings = hpcsubmit("lint", "--format=json", expect=None).json["findings"]
        return [(finding["severity"], finding["rule"]) for finding in findings]

    own.push("plain")
    workflow(own.image.removeprefix("docker://"))
    Path("site.toml").write_text('scheduler = "slurm"\ncontainer.cache = "cache"')
    assert lint() == []
    assert "hpcsubmit.lock records 1 image" in hpcsubmit("images", "lock").err
    from_config = lock.read_text()
    hpcsubmit("images", "pull", "t.wdl", "--site=site.toml")
    own.stop()
    shutil.rmtree("cache")
    assert lint() == [("error", "gpu-image-without-cuda")]
    lock.write_text(from_config)
    assert lint() == [("warning", "gpu-image-without-cuda")]
    assert "cannot be reached" in hpcsubmit("images", "lock", expect=1).err
    assert lock.read_text() == from_config


def test_inspect_takes_images_sandboxes_and_folders_of_wdl(hpcsubmit, images, registry, lock):
    image = f"docker://{registry}/testbed/cuda:1"
    workflow(image, "pipeline/t.wdl")
    Path("pipeline/broken.wdl").write_text("version 1.0\ntask {")
    words = ["images", "inspect", "pipeline", images / "plain.sif", images / "cuda/root"]
    offline = hpcsubmit(*words)
    assert [line.split()[1:6] for line in offline.out.splitlines()[2:]] == [
        ["no", "no", "no", "yes", "files"],
        ["yes?", "unknown", "unknown", "unknown", "name"],
    ]
    assert "warning: pipeline/broken.wdl:2" in offline.err
    sandbox, _, remote = hpcsubmit(*words, "--online", "--format=json").json["images"]
    assert (sandbox["nvcc"], sandbox["calls"]) == (True, [])
    assert (remote["image"], remote["cuda_version"], remote["source"], remote["calls"]) == (
        image,
        "12.2",
        "config",
        ["t"],
    )
    assert not lock.exists()


def test_lock_takes_the_images_of_inputs_overrides_and_the_engine(hpcsubmit, registry, images, lock):
    workflow(f"{registry}/testbed/~{{tag}}")
    Path("a.json").write_text('{"t.tag": "plain:1"}')
    Path("b.json").write_text('{"t.tag": "cuda:1"}')
    override = f'[[override]]\ncall = "t"\ncontainer = "{images}/cuda.sif"'
    Path("hpcsubmit.toml").write_text(f'inputs = ["a.json", "b.json"]\nengine = "miniwdl-slurm"\n{override}')
    hpcsubmit("images", "lock")
    assert sorted(name.rpartition("/")[2] for name in read_lock(lock)) == ["cuda.sif", "cuda:1", "plain:1"]


def test_one_bad_image_does_not_stop_the_others(hpcsubmit, registry, apptainer, lock):
    good, bad = (f"docker://{registry}/testbed/{name}:1" for name in ("plain", "absent"))
    Path("site.toml").write_text('scheduler = "slurm"\ncontainer.cache = "cache"')
    outcome = hpcsubmit("images", "pull", bad, good, "./no.sif", "--site=site.toml", expect=1)
    assert f"error: cannot pull {bad}" in outcome.err
    assert "error: the image no.sif does not exist" in outcome.err
    assert list(read_lock(lock)) == [good]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["absent.wdl"], 2, "absent.wdl: cannot be read"),
        (["empty"], 2, "empty: holds no WDL file"),
        (["./a.sif", "tag=1"], 2, "need exactly one WDL file"),
        (["t.wdl"], 0, "the image of t is not known"),
        (["t.wdl", "tag=UPPER"], 1, "not a valid Docker reference"),
    ],
)
def test_bad_input_to_inspect(hpcsubmit, words, code, said):
    Path("empty").mkdir()
    Path("t.wdl").write_text("version 1.0\ntask t { input { String tag } command {} runtime { docker: tag } }")
    assert said in hpcsubmit("images", "inspect", *words, expect=code).err


def test_each_file_of_a_folder_has_the_lock_that_is_nearest_to_it(hpcsubmit):
    for folder in "abc":
        wdl(task('gpuCount: 1  docker: "lab/tool:1"', name=folder), file=f"{folder}/x.wdl")
    for folder, cuda in {"a": False, "b": True}.items():
        write_lock(Path(folder, LOCK_FILE), {"docker://docker.io/lab/tool:1": ImageFacts(source="files", cuda=cuda)})

    def faulty(*paths):
        findings = hpcsubmit("lint", *paths, "--format=json", expect=1).json["findings"]
        return [each["file"] for each in findings if each["severity"] == "error"]

    assert faulty("a") == faulty(".") == faulty("b/x.wdl", "a/x.wdl") == ["a/x.wdl"]
    shutil.copy(Path("a", LOCK_FILE), "c")
    assert faulty(".") == ["a/x.wdl", "c/x.wdl"]
