"""The site file. Descriptions here become the JSON Schema that editors show."""

import os
import re
from collections import Counter
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from hpcsubmit.model.gpus import GpuVendor
from hpcsubmit.model.schedulers import SchedulerName
from hpcsubmit.request.project import Account, Defaults, Name, Override
from hpcsubmit.system.settings import Format, Mib, Minutes, Positive, SettingsTable, Words

Seconds = Annotated[float, Field(ge=0, le=86400)]
# Where `module` is usually defined. Lmod and Environment Modules both set MODULESHOME.
MODULE_INITS = (
    "/etc/profile.d/lmod.sh",
    "/etc/profile.d/z00_lmod.sh",
    "/etc/profile.d/modules.sh",
    "$MODULESHOME/init/bash",
    "/etc/profile",
)
# With one of these options of the runtime, the site has decided what the home folder is.
_HOME_OPTIONS = frozenset({"--home", "-H", "--no-home", "--contain", "-c", "--containall", "-C", "--compat"})
# These do not take Apptainer's options. A program of any other name may be a site's wrapper that does.
_OTHER_RUNTIMES = frozenset({
    "docker", "nvidia-docker", "udocker", "podman", "podman-hpc", "nerdctl", "shifter", "enroot", "pyxis", "sarus",
    "charliecloud", "ch-run", "runc", "crun", "ctr",
})  # fmt: skip


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A):
        raise ValueError(f"{name!r} is not the name of an environment variable")
    return name


Variable = Annotated[str, AfterValidator(_variable)]
Names = tuple[Name, ...]


def _start_of_image(start: str) -> str:
    host = start.partition("/")[0]
    if not re.fullmatch(r"[\w.:\[\]-]+(/[\w.-]+)*/?", start, re.A) or not re.search("[.:]|^localhost$", host):
        raise ValueError(f'{start!r} is not the start of an image\'s name, such as "docker.io/" or "quay.io/lab/"')
    return start


def _without_reuse(entry: Override) -> Override:
    if entry.reuse is not None:
        raise ValueError("`reuse` is for the project file")
    return entry


ImageStart = Annotated[str, AfterValidator(_start_of_image)]


class Directives(SettingsTable):
    """Jinja text that replaces one part of the scheduler's template: flags without the prefix, one per line."""

    shell: str | None = Field(None, description="Chooses the job's shell.")
    name: str | None = Field(None, description="Names the job.")
    log: str | None = Field(None, description="Says where the job's log goes.")
    queue: str | None = Field(None, description="Names the queue.")
    account: str | None = Field(None, description="Names the account.")
    qos: str | None = Field(None, description="Names the QOS.")
    cpu: str | None = Field(None, description="Asks for the cores, on one node.")
    memory: str | None = Field(None, description="Asks for the memory.")
    gpu: str | None = Field(None, description="Asks for the GPUs.")
    constraint: str | None = Field(None, description="Asks for node features.")
    time: str | None = Field(None, description="Sets the time limit.")
    scratch: str | None = Field(None, description="Setting this turns a task's `disks` into a request.")
    array: str | None = Field(None, description="Makes the job an array.")
    image: str | None = Field(None, description='Names the `image`, where container.runtime is "scheduler".')
    exclude: str | None = Field(None, description="Keeps a retry off the nodes in the list `exclude`.")
    extra: str | None = Field(None, description="Further flags for every job.")


class Node(SettingsTable):
    """A shape of node. A value that is left out is no limit."""

    cpus: Positive | None = Field(None, description="The most cores that a job can get.")
    memory: Mib | None = Field(None, description="What a job can get, which is less than what is installed.")
    gpus: Annotated[int, Field(ge=0, strict=True)] | None = Field(None, description="The most GPUs that a job can get.")
    gpu_type: Name | None = Field(None, description="The scheduler's name for the GPU.")
    max_typed_gpus: Annotated[int, Field(ge=0, strict=True)] | None = Field(
        None, description="The most GPUs for a job that names their type, if that is less."
    )
    driver: str | None = Field(None, description="The NVIDIA driver's version, which `preflight --on-node` prints.")
    features: tuple[str, ...] | None = Field(None, description="What a constraint can ask of it.")

    @property
    def has_gpu(self) -> bool:
        return bool(self.gpus or (self.gpus is None and self.gpu_type))


class Queue(SettingsTable):
    """A queue or partition. A job takes the first that has a node that fits, and enough time."""

    name: Name = Field(
        description="It may have several entries, if they differ in the next four keys or in `max_memory_per_cpu`."
    )
    routes_to: Name | None = Field(None, description="The queue that jobs move on to, whose limits these are.")
    qos: Name | None = Field(None, description="The QOS of jobs that name none.")
    allowed_qos: Names = Field((), description="The QOSes that have these limits. Jobs that name none get the first.")
    allowed_accounts: Names = Field((), description="The same for accounts.")
    scarce: bool = Field(False, description="Jobs come here only if no ordinary queue fits.")
    preemptible: bool = Field(False, description="Other jobs can stop those here, so it comes after the scarce ones.")
    spent: bool = Field(False, description="Your budget here is used up, so jobs come only if no other queue fits.")
    max_time: Minutes | None = Field(None, description='The longest time limit, such as "2d".')
    default_time: Minutes | None = Field(None, description="What a job with no time limit gets, if not max_time.")
    require_time: bool = Field(False, description="A job that states no time is sent with the longest allowed.")
    min_time: Minutes | None = Field(None, description="The shortest time limit.")
    max_cpu_time: Minutes | None = Field(None, description="The most that a job's cores times its time limit can be.")
    cpu_step: Positive = Field(1, description="For max_cpu_time, cores are rounded up to a multiple of this.")
    max_gpu_time: Minutes | None = Field(None, description="The most that its GPUs times its time limit can be.")
    max_memory_per_cpu: Mib | None = Field(None, description="Cores are raised until the memory fits.")
    min_cpus: Positive | None = Field(None, description="The queue refuses jobs with fewer.")
    min_memory: Mib | None = Field(None, description="The queue refuses jobs with less.")
    nodes: tuple[Node, ...] = Field((), description="Its kinds of node.")
    gpu: bool = Field(False, description="Marks a GPU queue whose nodes are not listed.")
    gpu_vendor: GpuVendor | None = Field(None, description="Who made this queue's GPUs, if not the site's.")
    min_gpus: Positive | None = Field(None, description="The queue refuses jobs with fewer.")
    cpus_per_gpu: Positive | None = Field(None, description="Jobs get exactly this many cores per GPU.")
    whole_node: bool = Field(False, description="Jobs get all the cores and GPUs of a node.")
    account: str | None = Field(None, description='Replaces the account; "{account}" stands for the usual one.')
    directives: Directives = Field(
        default_factory=Directives.model_construct, description="Replacements for this queue alone."
    )

    @property
    def has_gpu(self) -> bool:
        return self.gpu or any(node.has_gpu for node in self.nodes)

    @property
    def for_gpu_jobs(self) -> bool:
        """Says whether a CPU job here would take cores from GPU jobs."""
        return self.gpu or (bool(self.nodes) and all(node.has_gpu for node in self.nodes))


class Memory(SettingsTable):
    """How memory is asked for."""

    per: Literal["job", "cpu"] | None = Field(None, description='Default: "cpu" on Grid Engine, else "job".')
    max_per_cpu: Mib | None = Field(None, description="Cores are raised until the memory fits.")
    resource: Words = Field(("mem_free",), description="Grid Engine: the resource or resources to ask for.")
    unit: Literal["KB", "MB", "GB"] | None = Field(
        None, description="LSF: write bare numbers in this unit, not with the suffix MB."
    )


class Gpu(SettingsTable):
    """What differs for GPU jobs."""

    account: str | None = Field(None, description='The account of GPU jobs; "{account}" stands for the usual one.')
    vendor: GpuVendor | None = Field(None, description='Who made GPUs whose type does not tell. Default: "nvidia".')
    names: dict[str, Name] = Field(default_factory=dict, description="From a model or cloud name to the site's name.")
    prologue: Words = Field((), description="Shell lines that GPU jobs run first.")
    allow_mig: bool = Field(False, description="Whether a job that names no GPU type may get a MIG slice.")
    guard: bool = Field(True, description="Whether GPU jobs check their GPU and nvcc before they start.")


class Modules(SettingsTable):
    """Lmod or Environment Modules."""

    init: str | None = Field(None, description="The file that defines `module`. By default the usual ones are tried.")
    use: Words = Field((), description="Further folders of module files.")
    load: tuple[Name, ...] = Field((), description="Loaded for every job, in this order, before the task's own.")
    gpu: tuple[Name, ...] = Field((), description="Loaded for GPU jobs only.")

    @property
    def usual_inits(self) -> tuple[str, ...]:
        """Returns the files to try when there is no `init`."""
        return () if self.init else MODULE_INITS


class Refusal(NamedTuple):
    """Why a site can run no image, and what to do about it."""

    message: str
    help: str


class Container(SettingsTable):
    """Apptainer or Singularity, or a scheduler that starts containers itself."""

    runtime: str | None = Field(
        None,
        description='A program with Apptainer\'s options. Default: apptainer, else singularity. "none" runs every task '
        'on the host, and "scheduler" leaves containers to the scheduler.',
    )
    launcher: Words = Field((), description='With runtime = "scheduler": the words before each command, if any.')
    cache: str | None = Field(None, description="The folder of pulled images; it must be shared with the nodes.")
    shared: Words = Field((), description="Read-only folders of images. An image that is there is not pulled.")
    mirrors: dict[ImageStart, ImageStart] = Field({}, description="From the start of an image's name to its mirror's.")
    runtime_cache: str | None = Field(None, description="Where the runtime keeps layers. By default none are kept.")
    runtime_tmp: str | None = Field(None, description="Where the runtime unpacks and builds images.")
    private: bool = Field(True, description="Whether a container has its own home folder, /tmp and /var/tmp.")
    binds: Words = Field(
        (),
        description="Folders that every container sees, as for `--bind`. They stay writable, but for the inputs in "
        "them. The folders of inputs are bound anyway.",
    )
    env: tuple[Variable, ...] = Field((), description="Variables to pass into the container's clean environment.")
    options: Words = Field((), description="Further options of `exec`.")
    cuda: str | None = Field(None, description='A host toolkit to bind into GPU jobs, such as "$CUDA_HOME".')

    @property
    def has_program(self) -> bool:
        """Says whether hpcsubmit pulls images and starts containers, with a program of the site's."""
        return self.runtime not in ("none", "scheduler")

    @property
    def has_own_home(self) -> bool:
        return self.private and _HOME_OPTIONS.isdisjoint(word.split("=")[0] for word in self.options)

    @property
    def refusal(self) -> Refusal | None:
        """This is no error in the file, which serves tasks without an image as it is."""
        if os.path.basename(self.runtime or "").lower() not in _OTHER_RUNTIMES:
            return None
        return Refusal(
            f"hpcsubmit cannot start containers with `{self.runtime}`",
            'use apptainer or singularity; if the scheduler starts them, set runtime = "scheduler"',
        )


class Site(SettingsTable):
    """A cluster, as hpcsubmit sees it."""

    format: Format = Field(1, description="The version of this file's format.")
    extends: str | None = Field(
        None,
        description="A site, by name or path, that gives whatever this file leaves out. Tables are merged; lists, such"
        " as the queues, are replaced.",
    )
    description: str = Field("", description="Shown by `hpcsubmit site list`.")
    scheduler: SchedulerName = Field(description="The scheduler that takes the jobs.")
    account: Account | None = Field(
        None,
        description='The account of jobs. It may hold variables, such as "$PROJECT", which are read where you run '
        "hpcsubmit.",
    )
    qos: Name | None = Field(None, description="The QOS of jobs whose task and queue name none.")
    default_account: Name | None = Field(None, description="What the scheduler takes for a job that names no account.")
    default_qos: Name | None = Field(None, description="What the scheduler takes for a job that names no QOS.")
    features: tuple[str, ...] = Field((), description="Slurm: all node features. A constraint may name no other.")
    require_account: bool = Field(False, description="Whether a job with no account is an error.")
    cut_to_fit: bool = Field(False, description="Whether a request that fits no queue is cut down to what does.")
    max_jobs: Positive | None = Field(None, description="Per user, queued or running.")
    max_array: Positive | None = Field(
        None,
        description="Elements of one job array; 1 turns arrays off. Default: 1,000 on Slurm and LSF, 10,000 on PBS and"
        " Torque, 75,000 on Grid Engine.",
    )
    submit_interval: Seconds = Field(0, description="Seconds between two submissions.")
    poll_interval: Seconds = Field(1, description="The fewest seconds between two questions to the scheduler.")
    parallel_environment: Name = Field("smp", description="Grid Engine: one that keeps a job on one host.")
    template: str | None = Field(None, description="A file that replaces blocks of the scheduler's template.")
    tmp: str | None = Field(
        None,
        description="Where each job makes its TMPDIR, which in a container is also /tmp, /var/tmp and the home folder."
        " Default: $TMPDIR, else /tmp.",
    )
    scratch: str | None = Field(
        None,
        description="A folder on the node in which tasks work. What they leave is copied back, also after a failure. "
        "It is not used under Cromwell or Caper.",
    )
    downloads: str | None = Field(
        None, description="The folder of fetched inputs, which the nodes must see. Default: beside the runs."
    )
    file_wait: Seconds = Field(60, description="Seconds until a file that a node wrote can be seen here, at most.")
    prologue: Words = Field((), description="Shell lines that every job runs after loading its modules.")
    epilogue: Words = Field(
        (),
        description="Shell lines that each job runs once on the host after its tasks, also after a failure. They "
        "cannot change the result.",
    )
    notify: str = Field("", description="A command that is told on stdin when a run has ended.")
    defaults: Defaults = Field(
        default_factory=Defaults.model_construct,
        description="For tasks that do not say. Otherwise they get 1 cpu, 2 GiB and no time limit.",
    )
    memory: Memory = Field(default_factory=Memory.model_construct, description="The form of a request for memory.")
    gpu: Gpu = Field(default_factory=lambda: Gpu.model_construct(names={}), description="The settings of GPU jobs.")
    modules: Modules = Field(default_factory=Modules.model_construct, description="The modules that jobs load.")
    container: Container = Field(default_factory=Container.model_construct, description="How images are kept and run.")
    directives: Directives = Field(
        default_factory=Directives.model_construct, description="Replacements for the scheduler's flags."
    )
    queue: tuple[Queue, ...] = Field((), description="The queues, in the order in which they are tried.")
    override: tuple[Annotated[Override, AfterValidator(_without_reuse)], ...] = Field(
        (), description="What some calls get on this site. A project's overrides win."
    )

    @model_validator(mode="after")
    def _queues_differ(self) -> Self:
        """A queue has several entries where its limits depend on the QOS, the account, the route or the kind of job."""
        keys = [
            (each.name, each.routes_to, each.qos, each.allowed_qos, each.allowed_accounts, each.max_memory_per_cpu)
            for each in self.queue
        ]
        if doubled := [key[0] for key, number in Counter(keys).items() if number > 1]:
            raise ValueError(f"two queues are named `{doubled[0]}`")
        return self

    @property
    def memory_per_cpu(self) -> bool:
        return (self.memory.per or ("cpu" if self.scheduler == "sge" else "job")) == "cpu"

    def queue_named(self, name: str | None) -> Queue | None:
        """Returns the queue's first entry. For the one that a placed job uses, see `limits.queue_for`."""
        return next((queue for queue in self.queue if queue.name == name), None)


def json_schema() -> dict[str, Any]:
    """Returns the JSON Schema of a site file, for editors.

    TOML has no null, so a key that may be left out has only its own type.
    """
    from pydantic.json_schema import GenerateJsonSchema

    class ForToml(GenerateJsonSchema):
        """A schema with no nulls and no titles."""

        def nullable_schema(self, schema: Any) -> dict[str, Any]:
            return self.generate_inner(schema["schema"])

        def default_schema(self, schema: Any) -> dict[str, Any]:
            return {key: value for key, value in super().default_schema(schema).items() if value is not None}

        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

    schema = Site.model_json_schema(schema_generator=ForToml)
    del schema["required"]
    either = [{"required": ["scheduler"]}, {"required": ["extends"]}]
    return {"$schema": ForToml.schema_dialect, **schema, "title": "hpcsubmit site file", "anyOf": either}
