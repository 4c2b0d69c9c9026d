"""The marks that CUDA, ROCm and bash leave in an image's files and config."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from hpcsubmit.images.facts import FactSource, ImageFacts
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import version_tuple


class Config(NamedTuple):
    """An image's variables, labels and build steps."""

    env: Mapping[str, str] = {}
    labels: Mapping[str, str] = {}
    history: tuple[str, ...] = ()


class Mark(NamedTuple):
    """A sign in an image. `shows` lists what it proves. The pattern's group, if it has one, is CUDA's version."""

    shows: str
    pattern: str
    folder: str = ""  # how the path of a file's folder must end


_V = r"(\d{1,2}\.\d{1,2})"

# Whole file names. The first match counts.
FILE_MARKS = (
    Mark("cuda nvcc", r"nvcc", "/bin"),
    Mark("bash", r"bash", "/bin"),
    # Every CUDA 11 has the soname 11.0.
    Mark("cuda", r"libcudart(?:-\w+)?\.so\.(11)\.0"),
    Mark("cuda", r"libcudart(?:-\w+)?\.so(?:\.(\d{1,2}(?:\.\d{1,2})?)(?:\.\d+)?)?"),
    Mark("cuda", r"lib(?:cublas|cublasLt|cudnn|cufft|curand|cusparse|nvrtc)(?:-\w+)?\.so[.\d]*"),
    Mark("cuda", r"lib(?:torch_cuda|onnxruntime_providers_cuda|ggml-cuda|OpenMMCUDA)\.so|libcudart_static\.a"),
    Mark("cuda", rf"nvidia_cuda_runtime(?:_cu\d+)?-{_V}.*\.dist-info"),
    Mark("cuda", r"nvidia_\w+_cu(\d\d)-.*\.dist-info"),
    Mark("cuda", r"(?:cupy|jax)_cuda(\d\d)\w*-.*\.dist-info"),
    Mark("cuda", r"(?:torch|jaxlib)-.*\+cu(?:da)?(\d\d).*\.dist-info"),
    Mark("cuda", rf"(?:cudatoolkit|cuda-version|cuda-cudart)-{_V}.*\.json", "/conda-meta"),
    Mark("", rf"cuda-{_V}", "/usr/local"),
    # Debian and Ubuntu install this runtime along with Open MPI, so there it is no sign of a program for AMD's cards.
    Mark("hip", r"libamdhip64\.so[.\d]*", "-linux-gnu"),
    Mark("rocm", r"libamdhip64\.so[.\d]*|librocblas\.so[.\d]*|libtorch_hip\.so"),
    Mark("rocm", r"rocm(?:-[.\d]+)?", "/opt"),
)
# The same names more loosely, for `find` inside a container.
FILE_GLOBS = (
    *("nvcc", "bash", "libcu*", "libnvrtc*", "lib*cuda.so", "libOpenMMCUDA.so", "*_cu*.dist-info", "*+cu*.dist-info"),
    *("cuda*", "libamdhip64*", "libtorch_hip.so", "librocblas*", "rocm*"),
)

# The start of NAME=VALUE, for variables and labels. "gpu" is an intent to use one, and proves nothing.
SETTING_MARKS = (
    Mark("cuda", rf"(?:CUDA_VERSION|NV_CUDA_CUDART_VERSION|NV_CUDA_LIB_VERSION|com\.nvidia\.cuda\.version)={_V}"),
    Mark("cuda", r"(?:NV_LIBCUBLAS_VERSION|NV_CUDNN_VERSION|NCCL_VERSION|CUDNN_VERSION)=\d"),
    Mark("cuda nvcc", r"(?:NV_CUDA_CUDART_DEV_VERSION|NV_NVML_DEV_VERSION)=\d"),
    Mark("cuda nvcc", r"LIBRARY_PATH=.*cuda[-.\d]*/lib64/stubs"),
    Mark("rocm", r"ROCM_(?:VERSION|PATH|HOME)=."),
    Mark("gpu", r"NVIDIA_(?:REQUIRE_CUDA|DRIVER_CAPABILITIES)=.|com\.nvidia\.volumes\.needed=."),
    Mark("gpu", r"NVIDIA_VISIBLE_DEVICES=(?!void|none)."),
)

# A whole package name, in a build step that installs.
PACKAGE_MARKS = (
    Mark("cuda nvcc", r"cuda-(?:minimal-build|nvcc|compiler|toolkit)(?:-(\d\d?-\d\d?))?|nvidia-cuda-toolkit"),
    Mark("cuda", r"cuda-(?:cudart|libraries|runtime)(?:-(\d\d?-\d\d?))?|cudatoolkit|pytorch-cuda"),
    Mark("cuda", r"(?:nvidia-[a-z-]+-cu|cupy-cuda|jax\[cuda)(\d\d).*|tensorflow\[and-cuda\]"),
    Mark("rocm", r"rocm-(?:dev|libs|hip-runtime)"),
)

_ANY_FILE = lazy_re("|".join(f"(?:{mark.pattern})" for mark in FILE_MARKS), re.A)
_EXPORT = lazy_re(r"""^[ \t]*export +(\w+)=["']?(?:\$\{\w+:-["']?)?([^"'}\n]*)""", re.M)
_MOST_PHRASES = 6


class _Trace(NamedTuple):
    shows: tuple[str, ...]
    version: str | None
    phrase: str


def exported(script: str) -> dict[str, str]:
    """Returns the variables that one of Apptainer's environment scripts sets."""
    return dict(_EXPORT.findall(script))


def config_of(settings: object, history: object = None) -> Config:
    """Reads the `config` and `history` of an OCI image. Whatever has the wrong shape is left out."""
    table = settings if isinstance(settings, dict) else {}
    env, labels = table.get("Env"), table.get("Labels")
    steps = [step for step in history if isinstance(step, dict)] if isinstance(history, list) else []
    return Config(
        dict(str(pair).partition("=")[::2] for pair in env) if isinstance(env, list) else {},
        {name: str(value) for name, value in labels.items()} if isinstance(labels, dict) else {},
        tuple(str(step.get("created_by", "")) for step in steps),
    )


def from_config(config: Config) -> ImageFacts:
    traces = list(_config_traces(config))
    shown = {what for trace in traces for what in trace.shows}
    return ImageFacts(
        cuda="cuda" in shown or None,
        cuda_version=_version(traces),
        nvcc="nvcc" in shown or None,
        rocm="rocm" in shown or None,
        source="config",
        evidence=_phrases(traces) or ("its config shows no trace of CUDA",),
        certain=True,
    )


def from_files(paths: Iterable[str], config: Config, source: FactSource = "files") -> ImageFacts:
    """Works out the facts from an image's files.

    `paths` are all of the image's, each from its root and starting with a slash.
    """
    marked = sorted(path for path in paths if _ANY_FILE.fullmatch(path, path.rfind("/") + 1))
    traces = [trace for path in marked if (trace := _file_trace(path))]
    shown = {what for trace in traces for what in trace.shows}
    stated = list(_config_traces(config))
    phrases = _phrases([trace for trace in traces if trace.shows not in ((), ("bash",), ("hip",))])
    rocm = "rocm" in shown or (None if "hip" in shown else False)
    facts = ImageFacts("cuda" in shown, None, "nvcc" in shown, rocm, "bash" in shown, source, certain=True)
    if facts.cuda:
        majors = {trace.version.partition(".")[0] for trace in traces if trace.version}
        # A variable may outlive the toolkit that it described, so it only refines what the files say.
        agreeing = [t for t in stated if t.version and (not majors or t.version.partition(".")[0] in majors)]
        return replace(facts, cuda_version=_version(traces + agreeing), evidence=phrases)
    if intent := [trace.phrase for trace in stated if {"cuda", "gpu"} & set(trace.shows)]:
        doubt = f"no CUDA library among its files, but {intent[0]}: its programs may have CUDA linked in"
        return replace(facts, cuda=None, evidence=(doubt, *phrases))
    return replace(facts, evidence=("no CUDA library among its files", *phrases))


def presence_only(facts: ImageFacts, problem: str) -> ImageFacts:
    """Keeps only what was found, for a listing with holes in it."""
    return replace(
        facts,
        cuda=facts.cuda or None,
        nvcc=facts.nvcc or None,
        rocm=facts.rocm or None,
        bash=facts.bash or None,
        problem=problem,
    )


def _trace(mark: Mark, match: re.Match[str], phrase: str) -> _Trace:
    version = match[1] if match.lastindex else None
    return _Trace(tuple(mark.shows.split()), version and version.replace("-", "."), phrase)


def _file_trace(path: str) -> _Trace | None:
    folder, _, name = path.rpartition("/")
    for mark in FILE_MARKS:
        if folder.endswith(mark.folder) and (match := re.fullmatch(mark.pattern, name, re.A)):
            return _trace(mark, match, path.encode(errors="replace").decode())
    return None


def _config_traces(config: Config) -> Iterator[_Trace]:
    for name, value in (*config.env.items(), *config.labels.items()):
        setting = f"{name}={value}"[:1000].encode(errors="replace").decode()
        for mark in SETTING_MARKS:
            if match := re.match(mark.pattern, setting, re.A):
                yield _trace(mark, match, f"it sets {setting.split()[0][:80]}")
    for step in config.history:
        for command in re.split(r"&&|;|\|\|", step):
            words = re.findall(r"[\w\[\].+-]+", command, re.A)
            for word in words[words.index("install") :] if "install" in words else ():
                for mark in PACKAGE_MARKS:
                    if match := re.fullmatch(mark.pattern, word[:100], re.A):
                        yield _trace(mark, match, f"its build installs {word[:80]}")


def _version(traces: list[_Trace]) -> str | None:
    """Returns the version of the oldest toolkit, since a program may use that one and ask no more of the driver."""
    versions = [version_tuple(trace.version) for trace in traces if trace.version]
    oldest = min(versions, key=lambda version: (version[0], -len(version), version), default=None)
    return ".".join(map(str, oldest)) if oldest else None


def _phrases(traces: list[_Trace]) -> tuple[str, ...]:
    """Returns the first phrase for each different thing that was shown."""
    firsts: dict[object, str] = {}
    for trace in sorted(traces, key=lambda trace: ("nvcc" not in trace.shows, not trace.version)):
        firsts.setdefault((trace.shows, trace.version), trace.phrase)
    return tuple(dict.fromkeys(firsts.values()))[:_MOST_PHRASES]
