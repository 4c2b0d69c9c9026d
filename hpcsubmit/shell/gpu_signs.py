"""Signs that a script needs a GPU, whatever its programs are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.options import Command, commands
from hpcsubmit.shell.parser import Invocation, Word, reached
from hpcsubmit.shell.programs import asks_for_help
from hpcsubmit.shell.syntax import unread_part

MENTIONS = lazy_re("gpu|cuda|nvidia-smi|cupy|cudf|cuml|cugraph|rapids")

_DEVICE = lazy_re(r"cuda(:(\d+|all)([, ]+(cuda:)?\d+)*)?|gpu(:\d+)?", re.I)
_DEVICE_OPTION = lazy_re(r"-[xd]|[\w.-]*(devices?|accelerator|platform|backend|framework|processor)([-_]?type)?", re.I)
_FLAG = lazy_re(
    r"--?((use|enable|with|on|run[-_]on|require|num|n)[-_]?)?(gpus?|cuda)([-_](ids?|count))?"
    r"|--?use[-_](gpu|cuda)[-_](?!if)[a-z]+",
    re.I,
)
_OFF = lazy_re(r"0|-1|false|f|no|n|none|off|auto|cpu|.*[$\ufffd].*|", re.I)
_ON_THE_CPU = lazy_re(r"is_available|--?(no[-_]?(gpu|cuda)|(use[-_])?cpu(?![\w-]|[ =]+\S*[\d$\ufffd]))|[ ='\"]cpu\b")
_SWITCHED_OFF = lazy_re(r"""CUDA_VISIBLE_DEVICES=(""|''|["']?-1|\s)""")
_ASSERTS = lazy_re(
    r"^assert .*(cuda\.is_available\(\)|cuda\.device_count\(\)|list_physical_devices\(.GPU)"
    r"|^(import|from) (cupy|cudf|cuml|cugraph|pycuda|rapids_singlecell)\b"
    r"|^if not .*cuda\.is_available\(\):\s+(print.*\s+)?(raise|(sys\.)?exit\((?!0?\)))",
    re.M,
)
_GIVES_UP = lazy_re(r"(?:nvidia-smi[^|\n]*\|\|.*|(?<=if ! )nvidia-smi(?s:(?!\b(?:fi|else)\b).){0,400})\bexit +[1-9]")
# Variables that only a program on a GPU reads.
_TUNES_THE_GPU = lazy_re(r"TF_FORCE_GPU_ALLOW_GROWTH|TF_GPU_ALLOCATOR|PYTORCH_CUDA_ALLOC_CONF|CUDA_LAUNCH_BLOCKING")
_LOOKS_AROUND = lazy_re("cat|cut|date|echo|grep|head|hostname|ls|lspci|nvidia-smi|set|sleep|tee|uname|wc")
_USES_CUDA = lazy_re(r"""^(?!\s|#).*(\.cuda\(\)|(\.to\(|device\(|device *= *)["']cuda)""", re.M)
# Code that takes a GPU if there is one, as `"cuda" if torch.cuda.is_available() else "cpu"` does.
_PREFERS_CUDA = lazy_re(
    r"""^[^#\n]*\bif\b.*(cuda\.(is_available|device_count)\(\)|list_physical_devices\(.GPU)"""
    r"""|^[^#\n]*\w *= *[\w.]*cuda\.is_available\(\)""",
    re.M,
)
_MOVES_TO_THE_GPU = lazy_re(r"""["'](cuda|/?gpu):?[\w{}]*["']|\.cuda\(\)|\b(use_)?(gpu|cuda) *= *[\w.]""")


class Sign(NamedTuple):
    """A reason to think that a script needs a GPU."""

    reason: str
    word: Word


def gpu_signs(script: str) -> Iterator[Sign]:
    if not _may_use_a_gpu(script):
        return
    # A script that looks for a GPU first uses it only in a branch.
    looks = any(each.program == "nvidia-smi" and each.tolerated for each in reached(script))
    for command in commands(script):
        invocation = command.invocation
        if invocation.program == "nvidia-smi" and _GIVES_UP.match(script, invocation.words[0].start):
            yield Sign("the command gives up without `nvidia-smi`", invocation.words[0])
        if invocation.tolerated or (looks and invocation.optional) or asks_for_help(invocation.line):
            continue
        yield from _in_options(command)
        if invocation.program == "nvidia-smi" and _must_succeed(invocation, script):
            yield Sign("`nvidia-smi` must succeed here", invocation.words[0])
        elif invocation.program == "nvidia-smi" and invocation.sure and not invocation.captured and not looks:
            yield Sign("the command counts on `nvidia-smi`", invocation.words[0])
        if _insists(python_code(invocation)):
            yield Sign("this code insists on CUDA", invocation.words[0])


def silent_fallbacks(script: str) -> Iterator[Sign]:
    """Yields the places of Python code that is written for a GPU, and takes the CPU where it finds none."""
    if not _may_use_a_gpu(script):
        return
    for invocation in reached(script):
        code = python_code(invocation)
        if _PREFERS_CUDA.search(code) and _MOVES_TO_THE_GPU.search(code):
            yield Sign("this code falls back to the CPU if it finds no GPU", invocation.words[0])


def python_code(invocation: Invocation) -> str:
    """Returns the code that a command gives to Python in a here-document or with `-c`, one statement a line."""
    if not invocation.program.startswith("python"):
        return ""
    inline = invocation.option("-c")
    return invocation.document or (re.sub("; *", "\n", inline.text.strip()) if inline else "")


def only_asks_the_driver(script: str) -> bool:
    """Says whether it does no more than show what `nvidia-smi` says. That program comes with the driver."""
    if "nvidia-smi" not in script or unread_part(script) is not None:
        return False
    programs = {each.program for each in reached(script) if not each.assigns}
    return "nvidia-smi" in programs and all(map(_LOOKS_AROUND.fullmatch, programs))


def may_use_cpu(script: str) -> bool:
    """Says whether it chooses the CPU, or looks for a GPU before it uses one."""
    return bool(_SWITCHED_OFF.search(script)) or any(
        _ON_THE_CPU.search(f"{each.line} {each.document}") or (each.program == "nvidia-smi" and each.tolerated)
        for each in reached(script)
        if each.program not in ("echo", "printf", "cat", "grep")
    )


def _may_use_a_gpu(script: str) -> bool:
    """Says whether it mentions a GPU at all, and does not switch it off."""
    return bool(MENTIONS.search(script.lower())) and not _SWITCHED_OFF.search(script)


def _in_options(command: Command) -> Iterator[Sign]:
    for given in command.given:
        value = given.word.text
        if _DEVICE.fullmatch(value) and (_DEVICE_OPTION.fullmatch(given.name) or value.startswith("cuda:")):
            yield Sign(f"`{command.program}` is given the device `{value}`", given.word)
        elif given.name == "CUDA_VISIBLE_DEVICES" and re.fullmatch(r"\d[\d,]*", value):
            yield Sign("this chooses a GPU", given.word)
        elif _TUNES_THE_GPU.fullmatch(given.name) and not _OFF.fullmatch(value):
            yield Sign(f"`{given.name}` is a setting for a GPU", given.word)
    for index, word in enumerate(command.words[1:], 1):
        flag, equals, value = word.text.partition("=")
        if _FLAG.fullmatch(f"--{flag}" if equals and flag[:1].isalpha() else flag):
            following = [each.text for each in command.words[index + 1 : index + 2] if not re.match(r"-\D", each.text)]
            values = [value] if equals else following
            # The first card has the id 0.
            if not any(map(_OFF.fullmatch, values)) or (values == ["0"] and re.search("ids?$", flag)):
                yield Sign(f"`{command.program}` is given `{flag}`", word)


def _must_succeed(invocation: Invocation, script: str) -> bool:
    if not invocation.sure or invocation.captured or (invocation.pipe is not None and "pipefail" not in script):
        return False
    modes = re.findall(r"^\s*set +([-+])(?:[a-z]*e|o errexit)", script[: invocation.words[0].start], re.M)
    return modes[-1:] == ["-"] or invocation == reached(script)[-1]


def _insists(code: str) -> bool:
    return bool(_ASSERTS.search(code) or (_USES_CUDA.search(code) and "is_available" not in code))
