"""What the table in programs.toml says of a script's programs: a GPU, a CUDA compiler, or the whole node."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.options import commands
from hpcsubmit.shell.parser import Invocation, Word, reached
from hpcsubmit.shell.table import GpuProgram, mentioned_rows, rows_for, table

_HEAVY = ("STAR", "gatk", "java", "kraken2", "picard")
_SMALL = (
    "bgzip",
    "csvtk",
    "cutadapt",
    "fastp",
    "fastqc",
    "make",
    "ncbi-genome-download",
    "parallel",
    "pigz",
    "samtools",
    "seqkit",
    "sort",
    "tabix",
    "trim_galore",
    "unpigz",
    "xargs",
    "xz",
)
# These use a GPU where their build and the job have one.
_MAY_USE_GPU = ("SemiBin2", "medaka_consensus", "run_deepsomatic", "run_deeptrio", "run_deepvariant", "vamb")
_CHANGES_PATH = lazy_re(r"PATH=|\b(module|ml|spack) (load|add)\b|\bactivate\b|^\s*(source|\.) ", re.M)


class Use(NamedTuple):
    """A command that needs a GPU or a CUDA compiler."""

    program: GpuProgram
    invocation: Invocation

    @property
    def word(self) -> Word:
        """Returns the word to point at."""
        words = self.invocation.words
        return next((word for word in words if self.program.word in word.text), words[0])


def asks_for_help(line: str) -> bool:
    return bool(re.search(r" (-h|--help|--version|version)( |$)", line))


@lru_cache(maxsize=1024)
def gpu_uses(script: str) -> list[Use]:
    if not (programs := [program for program in table().gpu if program.word in script]):
        return []
    return [
        Use(program, invocation._replace(optional=not invocation.sure))
        for invocation in reached(script)
        if not re.search(r" (-h|--help)( |$)", line := invocation.line[:4000])
        for program in programs
        if re.match(program.pattern, line) and not (program.unless and re.search(program.unless, line))
    ]


def nvcc_use(script: str) -> Use | None:
    """Returns the first command that is sure to need nvcc."""
    if not any(word in script for word in _words_for_nvcc()):
        return None
    return next((use for use in gpu_uses(script) if use.program.nvcc and not use.invocation.optional), None)


@cache
def _words_for_nvcc() -> list[str]:
    return [program.word for program in table().gpu if program.nvcc]


def changes_path(script: str) -> bool:
    """Says whether it may find programs by its own means."""
    return bool(_CHANGES_PATH.search(script))


def needs_nvcc_on_path(script: str) -> bool:
    use = nvcc_use(script)
    if use is None or use.invocation.container:
        return False
    return not use.invocation.words[0].text.endswith("/nvcc") and not changes_path(script)


def is_cpu_program(name: str) -> bool:
    """Says whether it is known, and never uses a GPU."""
    known = name in table().by_program or name in _HEAVY
    return known and name not in _MAY_USE_GPU and not any(row.word in name for row in table().gpu)


def heavy_program(script: str) -> str:
    """Returns the first program that seldom runs in a small default: Java, or one that takes
    threads and is no small tool.
    """
    for command in commands(script):
        words = command.words
        if len(words) > 2 and not command.invocation.assigns and not asks_for_help(command.invocation.line):
            listed = rows_for("threads", words) or rows_for("memory", words)
            if command.program in _HEAVY or (listed and command.program not in _SMALL):
                return command.program
    return ""


class WholeNode(NamedTuple):
    """A program that sizes itself from the node, since the option that would tell it the job's share is left out."""

    program: str
    word: Word
    resource: str
    option: str


def whole_node_defaults(script: str) -> Iterator[WholeNode]:
    if not any(name in row.whole_node for _, name, row in mentioned_rows(script)):
        return
    for command in commands(script):
        texts = [word.text for word in command.words]
        # A variable with no known value may hold the option.
        unseen = any(re.fullmatch(r"\$[\w{}@*\[\]]+", each.word.text) for each in command.given if not each.name)
        if len(texts) < 3 or unseen or asks_for_help(command.invocation.line):
            continue
        for resource in ("threads", "memory"):
            for name, row in rows_for(resource, command.words):
                if name in row.whole_node and not any(text.startswith(tuple(row.options)) for text in texts):
                    yield WholeNode(name, command.words[0], resource, row.options[0])
