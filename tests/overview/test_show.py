"""hpcsubmit show."""

import pytest
from wdl_texts import SITE, SIZED, flow, task, wdl, write


@pytest.fixture
def file():
    runtime = (
        'memory: "~{gb} GB"\ntime: ceil(size(reads))\ngpuCount: 1\ngpuType: "nvidia-tesla-v100"\ndocker: "lab/t:1"'
    )
    body = "scatter (n in [2, 2, 4]) { call work { n } }\n  call train { reads, gb = 12 }"
    return wdl(SIZED, task(runtime, "File reads  Int gb", name="train"), task(name="spare"), flow(body, "File reads"))


def test_the_table(hpcsubmit, file):
    assert hpcsubmit("show", file, "--site", SITE).out.splitlines() == [
        "call        cpu  memory  time  GPUs  type  queue  shards  image",
        "flow.work     2   2 GiB                    week        2",
        "flow.work     4   2 GiB                    week        1",
        "flow.train    1  12 GiB     ?     1  v100  cards       1  docker://lab/t:1",
        "spare         1   2 GiB                    week        1",
        "",
        "? is not known yet; --why says what each one needs.",
    ]


def test_the_json(hpcsubmit, file):
    nothing = dict.fromkeys(("time_minutes", "gpu_type", "container"))
    plain = {"cpu": 1, "memory_mib": 2048, "gpus": 0, "queue": "week", "shards": 1, "unknown": {}, **nothing}
    gpu = {"memory_mib": 12288, "gpus": 1, "gpu_type": "v100", "container": "docker://lab/t:1", "queue": "cards"}
    assert hpcsubmit("show", file, "--site", SITE, "--format", "json").json == {
        "format": 1,
        "calls": [
            plain | {"call": "flow.work", "task": "work", "cpu": 4, "shards": 3, "varies": ["cpu"]},
            plain
            | gpu
            | {"call": "flow.train", "task": "train", "unknown": {"time_minutes": "needs size() of flow.reads"}},
            plain | {"call": "spare", "task": "spare"},
        ],
    }


def test_why_gives_each_value_its_trail_or_its_need(hpcsubmit, file):
    words = ("show", file, "--site", SITE, "--call", "train", "--why")
    trail = ["argument gb (main.wdl:42)", "runtime key memory (main.wdl:20)"]
    lines = hpcsubmit(*words).out.splitlines()
    assert f"  memory  12 GiB: {' -> '.join(trail)}" in lines
    assert "  cpu     1: built-in default" in lines
    assert "  time    ?: needs size() of flow.reads" in lines
    assert hpcsubmit(*words, "--format", "json").json["calls"][0]["why"]["memory_mib"] == trail


def test_why_covers_every_kind_of_shard(hpcsubmit, file):
    out = hpcsubmit("show", file, "--call", "flow.work", "--why").out
    assert "  cpu     2: " in out and "  cpu     4: " in out


def test_an_assumed_size_settles_what_depends_on_it(hpcsubmit):
    file = wdl(task('time_minutes: 5 + 2 * ceil(size(reads, "GiB"))', "File reads"))
    assert hpcsubmit("show", file, "--assume-size", "20GiB", "--format", "json").json["calls"][0]["time_minutes"] == 45
    assert "names no unit" in hpcsubmit("show", file, "--assume-size", "20", expect=2).err


def test_an_unknown_width_or_queue_is_not_guessed(hpcsubmit):
    file = wdl(task("queue: name", "String name"), flow("scatter (x in xs) { call work }", "Array[Int] xs"))
    (call,) = hpcsubmit("show", file, "--site", SITE, "--format", "json").json["calls"]
    assert (call["queue"], call["shards"]) == (None, None)
    assert call["unknown"] == {"queue": "needs input flow.work.name", "shards": "needs input flow.xs"}
    assert hpcsubmit("show", file, "--site", SITE).out.splitlines()[1].split()[-2:] == ["?", "?"]


def test_a_call_that_fits_nowhere_is_listed_with_the_rest_and_fails_the_command(hpcsubmit):
    file = wdl(SIZED, flow("call work as wide { n = 99 }  call work"))
    result = hpcsubmit("show", file, "--site", SITE, "--format", "json", expect=1)
    assert [(call["cpu"], call["queue"]) for call in result.json["calls"]] == [(99, None), (1, "week")]
    assert "flow.wide: no queue fits" in result.err


def test_a_note_says_where_the_site_gives_something_else(hpcsubmit):
    site = write("site.toml", 'scheduler = "slurm"\n[[queue]]\nname = "q"\nnodes = [{cpus = 4, memory = "15500 MiB"}]')
    result = hpcsubmit("show", wdl(task('memory: "16 GB"')), "--site", site)
    assert "16 GiB" in result.out and "work: 16 GB fits only in" in result.err and "it gets 15259 MiB" in result.err
    assert not hpcsubmit("show", wdl(task('memory: "15 GB"')), "--site", site).err
