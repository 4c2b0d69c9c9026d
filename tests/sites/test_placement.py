"""The choice of a queue, a GPU type and an account."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wdl_texts import SITE, job, task, wdl, write

from hpcsubmit.dispatch.retries import failure_retries_for
from hpcsubmit.jobs.leader import leader_request
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.request import Request, Setting
from hpcsubmit.sites.catalog import load_site
from hpcsubmit.sites.placement import PlacementError, choose_placement, gpu_vendor
from hpcsubmit.sites.setup import Setup


def placed(runtime, site=None):
    path = write("site.toml", f'scheduler = "slurm"\n{site}') if site else SITE
    return job(wdl(task(runtime, "File reads")), site=str(path)).placement


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [
        ("time: 2", "1 cpu, 2 GiB, 2h on quick"),
        ("time_minutes: 121", "1 cpu, 2 GiB, 2h 1m on week"),
        ("", "1 cpu, 2 GiB on week"),
        ("time: ceil(size(reads))", "1 cpu, 2 GiB on quick"),
        ('memory: "100 GiB"', "1 cpu, 100 GiB on big"),
        ('memory: "384 GB"', "1 cpu, 357.63 GiB on big"),
        ('memory: "500 GiB"', "1 cpu, 500 GiB on cards"),
        ('queue: "cards"', "1 cpu, 2 GiB on cards"),
        ('queue: "quick,big"  cpu: 20', "20 cpus, 2 GiB on big"),
        ("gpu: true", "1 cpu, 2 GiB, 1 GPU on cards"),
        ('gpuCount: 2  gpuType: "nvidia-tesla-v100"', "1 cpu, 2 GiB, 2 tesla_v100 GPUs on cards"),
        ('gpuCount: 1  gpuType: "nvidia-t4-a100"', "1 cpu, 2 GiB, 1 a100 GPU on cards"),
    ],
)
def test_the_first_queue_that_fits_is_chosen(runtime, expected):
    assert str(placed(runtime)) == expected


@pytest.mark.parametrize(
    ("runtime", "message", "help"),
    [
        ("cpu: 40  time: 96", "the job asks for 4d, and the nearest, `big`, has at most 3d", "ask for time 3d"),
        ("gpuCount: 8", "asks for 8 GPUs, and the nearest, `cards`, has at most 4 GPUs", "ask for gpus 4"),
        ('queue: "quick"  cpu: 17', "queue `quick` has at most 16 cpus", "ask for cpu 16"),
        ('queue: "quick"  gpu: true', "queue `quick` has no GPUs", "choose another queue or site"),
        ('queue: "weak"', "the site has no queue `weak`", "did you mean `week`?"),
    ],
)
def test_no_fit_names_the_limit_and_the_nearest_queue(runtime, message, help):
    with pytest.raises(PlacementError, match=message) as caught:
        placed(runtime)
    assert (caught.value.help, caught.value.place.line) == (help, 9)


WHOLE = '[[queue]]\nname = "q"\nwhole_node = true\nnodes = [{ cpus = 64, gpus = 4 }]'
SHARED = '[[queue]]\nname = "q"\ncpus_per_gpu = 12\nnodes = [{ cpus = 48, gpus = 4 }]'


@pytest.mark.parametrize(
    ("runtime", "site", "expected", "said"),
    [
        ('gpuCount: 1  gpuType: "nvidia-tesla-p100"', None, "1 cpu, 2 GiB, 1 GPU on cards", "so it gets any GPU"),
        ('memory: "384 GB"', None, "1 cpu, 357.63 GiB on big", "decimal units, so it gets 366211 MiB"),
        ('memory: "10 GiB"', 'memory.max_per_cpu = "4 GiB"', "3 cpus, 10 GiB", "4 GiB per core, so it gets 3 cpus"),
        ("gpu: true", WHOLE, "64 cpus, 2 GiB, 4 GPUs on q", "gives whole nodes"),
        ("gpuCount: 2", SHARED, "24 cpus, 2 GiB, 2 GPUs on q", "gives 12 cpus per GPU"),
    ],
)
def test_every_change_to_a_request_is_said(runtime, site, expected, said):
    placement = placed(runtime, site)
    ((_, note),) = placement.changes
    assert str(placement) == expected and said in note


def test_a_queue_that_is_known_to_have_the_card_beats_one_that_may():
    site = 'queue = [{ name = "any", gpu = true }, { name = "named", nodes = [{ gpus = 1, gpu_type = "a100" }] }]'
    assert placed('gpu: "a100:1"', site).queue == "named"
    assert placed("gpu: true", site).queue == "any"


def test_a_site_may_name_its_cards_and_a_slice_is_no_whole_card():
    assert placed('gpu: "nvidia-tesla-t4:1"', 'gpu.names.t4 = "turing"').gpu_type == "turing"
    site = 'queue = [{ name = "mig", nodes = [{ gpus = 7, gpu_type = "a100_1g.10gb" }] }]'
    for runtime in ('gpu: "a100:1"', "gpu: true"):
        with pytest.raises(PlacementError, match="asks for a whole GPU, and queue `mig` has only MIG slices"):
            placed(runtime, site)
    assert placed('gpu: "1g.10gb:1"', site).gpu_type == "a100_1g.10gb"
    assert str(placed("gpu: true", f"gpu.allow_mig = true\n{site}")) == "1 cpu, 2 GiB, 1 GPU on mig"


def test_beside_slices_a_whole_card_is_asked_for_by_name():
    nodes = '{ gpus = 7, gpu_type = "1g.10gb" }, { gpus = 1, gpu_type = "a100" }, { gpus = 4, gpu_type = "v100" }'
    site = f'queue = [{{ name = "q", nodes = [{nodes}] }}]'
    assert [placed(f"gpuCount: {number}", site).gpu_type for number in (1, 2)] == ["a100", "v100"]


def test_each_of_the_sites_names_for_a_model_is_tried():
    site = 'queue = [{ name = "q", nodes = [{ gpus = 1, gpu_type = "a100_40" }, { gpus = 4, gpu_type = "a100_80" }] }]'
    assert placed('gpu: "a100:2"', site).gpu_type == "a100_80"


@pytest.mark.parametrize(
    ("site", "vendor"),
    [
        ('queue = [{ name = "q", nodes = [{ gpus = 8, gpu_type = "mi250x" }] }]', "amd"),
        ('queue = [{ name = "q", gpu = true, gpu_vendor = "amd" }]', "amd"),
        ('gpu.vendor = "amd"', "amd"),
        ('gpu.vendor = "amd"\nqueue = [{ name = "q", nodes = [{ gpus = 1, gpu_type = "l4" }] }]', "nvidia"),
        ('queue = [{ name = "q", gpu = true }]', "nvidia"),
    ],
)
def test_who_made_the_gpus(site, vendor):
    assert gpu_vendor(placed("gpu: true", site), load_site(Path("site.toml")).site) == vendor


BY_QOS = """queue = [
  { name = "q", allowed_qos = ["normal", "high"], allowed_accounts = ["lab"], max_time = "1d" },
  { name = "q", allowed_qos = ["long"], allowed_accounts = ["lab", "grant"], max_time = "7d", max_cpu_time = "28d" },
]"""


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [
        ("time: 24", ("lab", "normal")),
        ("time: 25", ("lab", "long")),
        ('time: 1  qos: "high"', ("lab", "high")),
        ('time: 1  slurm_account: "grant"', ("grant", "long")),
        ('time: 25  qos: "high"', "asks for 1d 1h, and queue `q` has at most 1d"),
        ("time: 100  cpu: 7", "at most 4d for a job of this size"),
        ('time: 1  qos: "debug"', "asks for the QOS `debug`, and queue `q` has only the QOS `normal` or `high`"),
        ('time: 1  slurm_account: "other"', "has only the account `lab`"),
    ],
)
def test_limits_that_depend_on_the_qos_and_the_account(runtime, expected):
    if isinstance(expected, str):
        with pytest.raises(PlacementError, match=expected):
            placed(runtime, BY_QOS)
    else:
        assert (placed(runtime, BY_QOS).account, placed(runtime, BY_QOS).qos) == expected


def test_a_qos_comes_from_the_override_the_task_the_queue_or_the_site(hpcsubmit):
    site = 'qos = "of_site"\ndirectives.extra = "--qos=old"\nqueue = [{ name = "a" }, { name = "b", qos = "of_queue" }]'
    runtimes = ("", 'queue: "b"', 'queue: "b"  qos: "of_task"')
    assert [placed(runtime, site).qos for runtime in runtimes] == ["of_site", "of_queue", "of_task"]
    keys = 'qos = "own"\naccount = "grant"\nconstraint = "a|b"\nmodules = ["bwa/0.7"]'
    write("hpcsubmit.toml", f'[[override]]\ncall = "work"\n{keys}')
    script = hpcsubmit("render", wdl(task(runtimes[2])), "--site=site.toml").out
    flags = re.findall(r"^#SBATCH (--(?:qos|account|constraint).*)", script, re.M)
    assert flags == ["--account=grant", "--constraint=a|b", "--qos=old", "--qos=own"]
    assert "bwa/0.7" in script


def test_retries_come_through_the_layers():
    def retries(runtime=""):
        return job(wdl(task(runtime)), site="site.toml").request.retries.value

    write("site.toml", 'scheduler = "slurm"')
    assert retries() is None
    write("site.toml", 'scheduler = "slurm"\ndefaults.retries = 1')
    assert (retries(), retries("maxRetries: 0")) == (1, 0)
    write("hpcsubmit.toml", "defaults.retries = 2")
    assert retries() == 2
    write("hpcsubmit.toml", 'override = [{ call = "*", retries = 5 }]')
    assert retries("maxRetries: 3") == 5


@pytest.mark.parametrize("file", ["site.toml", "hpcsubmit.toml"])
@pytest.mark.parametrize(
    ("runtime", "override", "expected"), [("", 5, 0), ("maxRetries: 2", 5, 2), ("maxRetries: 2", 1, 1)]
)
def test_an_override_can_only_lower_the_retries_of_a_failed_command(file, runtime, override, expected):
    write("site.toml", 'scheduler = "slurm"')
    with open(file, "a") as settings:
        settings.write(f'\noverride = [{{ call = "*", retries = {override} }}]')
    assert failure_retries_for(job(wdl(task(runtime)), site="site.toml").request) == expected


def test_a_sites_override_names_a_gpu_type_as_a_projects_does():
    write("site.toml", 'scheduler = "slurm"\noverride = [{ call = "*", gpu_type = "k80x" }]')
    assert job(wdl(task("gpuCount: 1")), site="site.toml").placement.gpu_type == "k80x"


@pytest.mark.parametrize(
    ("constraint", "fits"),
    [("a", 1), ("c", 0), ("a&b", 1), ("a,c", 0), ("c|b", 1), ("(a|c)&b", 1), ("a|b&c", 0), ("[c|a*1]", 1), ("a|z", 0)],
)
def test_a_constraint_chooses_the_queue(constraint, fits):
    queues = '{ name = "plain", nodes = [{ features = [] }] }, { name = "q", nodes = [{ features = ["a", "b"] }] }'
    site = f'features = ["a", "b", "c"]\nqueue = [{queues}]'
    with nullcontext() if fits else pytest.raises(PlacementError, match="feature"):
        assert placed(f'slurm_constraint: "{constraint}"', site).queue == "q"


def test_threads_count_towards_a_limit_on_cpu_time():
    site = 'queue = [{ name = "q", max_cpu_time = "20h", cpu_step = 2 }]'
    assert placed("cpu: 1  time: 10", site).queue == "q"
    with pytest.raises(PlacementError, match="at most 5h"):
        placed("cpu: 3  time: 6", site)


def test_a_default_time_that_the_queue_would_not_allow_is_replaced():
    site = 'queue = [{ name = "q", max_time = "2h", default_time = "1d" }]'
    assert placed("", site).time_minutes == 120
    assert placed("cpu: 4", 'queue = [{ name = "q", max_cpu_time = "8h", require_time = true }]').time_minutes == 120
    assert placed("time: ceil(size(reads))", site).time_minutes is None


def test_an_account_from_a_variable(monkeypatch):
    site = 'account = "${GRANT}"\ngpu.account = "{account}-gpu"'
    monkeypatch.setenv("GRANT", "ab12")
    assert [placed(runtime, site).account for runtime in ("", "gpu: true")] == ["ab12", "ab12-gpu"]
    kept = Setup.load(Path(), site="site.toml").snapshot()
    monkeypatch.setenv("GRANT", "a b")
    with pytest.raises(InputError, match="'a b' is not a name"):
        placed("", site)
    monkeypatch.setenv("GRANT", "")
    with pytest.raises(PlacementError, match=r"the account is `\${GRANT}`, and that variable is not set"):
        placed("", site)
    assert placed('slurm_account: "own"', site).account == "own"
    assert placed("", 'account = "${GRANT:-lab}"').account == "lab"
    assert Setup.restore(kept).site.account == "ab12"


def test_memory_per_core_must_fit_after_rounding():
    site = 'memory.per = "cpu"\nqueue = [{ name = "q", nodes = [{ memory = "1000 MiB" }] }]'
    assert placed('cpu: 4  memory: "1000 MiB"', site).queue == "q"
    with pytest.raises(PlacementError, match="asks for 1002 MiB"):
        placed('cpu: 3  memory: "1000 MiB"', site)


def test_accounts():
    site = 'account = "lab"\ngpu.account = "{account}_g"'
    runtimes = ("", "gpu: true", 'slurm_account: "own"')
    assert [placed(runtime, site).account for runtime in runtimes] == ["lab", "lab_g", "own"]
    with pytest.raises(PlacementError, match="the site needs an account"):
        placed("", "require_account = true")


CLUSTER = load_site(SITE).site


@given(st.integers(1, 50), st.integers(1, 550), st.integers(1, 180), st.sampled_from([0, 0, 1, 3, 5]))
def test_a_request_is_placed_unchanged_exactly_when_some_node_can_take_it(cpu, gib, hours, gpus):
    figures = (cpu, gib * 1024, hours * 60, gpus)
    able = [
        queue.name
        for queue in CLUSTER.queue
        for node in queue.nodes
        if all(a <= b for a, b in zip(figures, (node.cpus, node.memory, queue.max_time, node.gpus or 0), strict=True))
    ]
    try:
        found = choose_placement(Request(*map(Setting, figures)), CLUSTER)
    except PlacementError:
        assert not able
    else:
        assert (found.cpu, found.memory_mib, found.time_minutes, found.gpus) == figures
        assert found.queue == next((name for name in able if name != "cards"), able[0])


TYPE_LIMITS = """
queue = [
  { name = "barred", nodes = [{ gpus = 4, gpu_type = "a100", max_typed_gpus = 0 }] },
  { name = "open", scarce = true, nodes = [{ gpus = 1, gpu_type = "v100" }] },
]
"""


def test_a_job_goes_over_a_limit_on_a_gpu_type_only_if_it_names_none_and_nothing_else_fits():
    assert placed("gpuCount: 1", TYPE_LIMITS).queue == "open"
    assert placed('gpuCount: 1  gpuType: "a100"', TYPE_LIMITS).queue == "open"
    over = placed("gpuCount: 2", TYPE_LIMITS)
    assert over.queue == "barred" and "a limit of 0 on the a100" in dict(over.changes)["gpus"]
    with pytest.raises(PlacementError, match="no queue fits"):
        placed('gpuCount: 2  gpuType: "a100"', TYPE_LIMITS)


def test_the_leaders_time_counts_the_gpus_of_a_whole_node():
    queue = '{ name = "a", whole_node = true, max_gpu_time = "8h", nodes = [{ cpus = 8, gpus = 4 }] }'
    write("site.toml", f'scheduler = "slurm"\nqueue = [{queue}]')
    write("hpcsubmit.toml", 'site = "site.toml"')
    assert leader_request(Setup.load(Path())).time_minutes.value == 120


@pytest.mark.parametrize("other", ["scarce = true", "preemptible = true", "gpu = true", 'min_time = "1h"'])
def test_a_queue_whose_budget_is_spent_is_taken_only_if_no_other_fits(other):
    site = f'queue = [{{ name = "spent", spent = true }}, {{ name = "other", max_time = "2h", {other} }}]'
    runtimes = ("time_minutes: 5", "", "time_minutes: 121", 'queue: "spent"')
    assert [placed(runtime, site).queue for runtime in runtimes] == ["other", "other", "spent", "spent"]
