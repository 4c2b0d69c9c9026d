"""The rows of programs.toml, and the ones that a command or a script is about."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.parser import Invocation, Word

TABLE = Path(__file__).with_name("programs.toml")

_INTERPRETER = lazy_re(r"python[\d.]*|perl|Rscript|bash|sh")


class OptionRow(NamedTuple):
    """A [[threads]] or [[memory]] row of the table, which explains the fields."""

    programs: Sequence[str]
    options: Sequence[str]
    example: str
    kind: str = "buffer"
    unit: str = "B"
    per_thread: Sequence[str] = ()
    default: str = ""
    whole_node: Sequence[str] = ()


class GpuProgram(NamedTuple):
    """A [[gpu]] row of the table, which explains the fields."""

    name: str
    word: str
    pattern: str
    example: str
    unless: str = ""
    cpu_example: str = ""
    gpu: bool = True
    nvcc: bool = False
    falls_back: bool = False
    capability: tuple[int, ...] = ()


class ProgramTable(NamedTuple):
    """The rows of programs.toml."""

    threads: list[OptionRow]
    memory: list[OptionRow]
    gpu: list[GpuProgram]
    by_program: dict[
        str, list[tuple[str, str, OptionRow]]
    ]  # the resource, the program with its subcommand, and the row


@cache
def table() -> ProgramTable:
    rows = tomllib.loads(TABLE.read_text(encoding="utf-8"))
    gpu = [GpuProgram(**row | {"capability": tuple(row.get("capability", ()))}) for row in rows["gpu"]]
    found = ProgramTable(
        [OptionRow(**row) for row in rows["threads"]], [OptionRow(**row) for row in rows["memory"]], gpu, {}
    )
    for resource in ("threads", "memory"):
        for row in getattr(found, resource):
            for program in row.programs:
                found.by_program.setdefault(program.partition(" ")[0], []).append((resource, program, row))
    return found


def tool_words(invocation: Invocation) -> tuple[Word, ...]:
    """Returns its words from the real program on: the script of `python3 tool.py`, or what `conda
    run -n env` starts.
    """
    words = invocation.words
    if invocation.program in ("conda", "mamba", "micromamba") and words[1:] and words[1].text == "run":
        words = words[2:]
        while words[1:] and words[0].text.startswith("-"):
            words = words[2 if words[0].text in ("-n", "--name", "-p", "--prefix") else 1 :]
    if words and _INTERPRETER.fullmatch(words[0].text.rpartition("/")[2]):
        rest = [index for index, word in enumerate(words[1:3], 1) if word.text not in ("-u", "-m")]
        words = words[rest[0] :] if rest and not words[rest[0]].text.startswith("-") else words
    return words or invocation.words


def rows_for(resource: str, words: Sequence[Word]) -> list[tuple[str, OptionRow]]:
    """Returns the rows about this command, each with the name that it has there."""
    program = words[0].text.rpartition("/")[2]
    commands = (program, *(f"{program} {word.text}" for word in words[1:2]))
    rows = table().by_program.get(program, ())
    return [(name, row) for kind, name, row in rows if kind == resource and name in commands]


@lru_cache(maxsize=1024)
def mentioned_rows(script: str) -> list[tuple[str, str, OptionRow]]:
    """Returns the rows whose program is a word of the script. This saves most scripts from being parsed."""
    programs = table().by_program.keys() & re.findall(r"[\w.+-]+", script)
    rows = (row for program in programs for row in table().by_program[program])
    return [(resource, name, row) for resource, name, row in rows if name.rpartition(" ")[2] in script]


@lru_cache(maxsize=1024)
def mentions_row(resource: str, script: str) -> bool:
    return any(
        kind == resource and (row.default or any(option in script for option in row.options))
        for kind, _, row in mentioned_rows(script)
    )
