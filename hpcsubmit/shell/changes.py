"""The files that a script shows that it will change. What a program does unasked cannot be seen here."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.parser import Invocation, reached

# Each pattern matches a command's line: the program's name and its words.
_EDITS_EVERY_OPERAND = lazy_re(r"(touch|truncate|tee|chmod|chown|chgrp|shred|dos2unix|unix2dos|sqlite3) ")
_EDITS_LAST_OPERAND = lazy_re(r"(cp|install|rsync) ")
_PACKS = lazy_re(r"(gunzip|b?gzip|(un)?pigz|bunzip2|p?bzip2|(un)?xz|(un)?zstd) ")
_KEEPS_ITS_FILE = lazy_re(r" (-[a-zA-Z0-9]*[clt]|--(stdout|test|list))")
_UNPACKS = lazy_re(r"^\w*un|\s-\w*d|--decompress")
_REPLACES = lazy_re(r"(mv|rm|rmdir|unlink|mkdir|rename) |(sed|perl) (.* )?(-[a-zA-Z]*i|--in-place)|find .* -delete")
_GIVES_ANOTHER_NAME = lazy_re(r"(mv|ln) |cp (.* )?-\w*[sadP]")
_MAKES_AN_INDEX = lazy_re(
    r"(samtools|bcftools|sambamba|bwa|bwa-mem2|bamtools|igvtools) (index|dict)|samtools faidx \S+$"
    r"|tabix( -\S+( \w+)?)* \S+$|bgzip (.* )?-[ir]|(bowtie2?|hisat2)-build|makeblastdb"
    r"|.*\b(IndexFeatureFile|BuildBamIndex|CreateSequenceDictionary)\b"
)
_WALKS_A_FOLDER = lazy_re(r"(find|tar|cp|rsync|zip|du) ")
_ONLY_PRINTS = lazy_re(r"z?cat|wc|head|tail|z?grep|cut|paste|tr|ls|stat|echo|printf|set|(md5|sha\d+)sum")
_OUTPUT_OPTION = lazy_re(r"-[oO]|--(out|output|outfile|out-file|output-file|log|logfile|log-file)|of|O|OUTPUT")
_REDIRECTION = lazy_re(r"""(?<![=<>-])>[>|]?[ \t]*((?:"[^"\n]*"|'[^'\n]*'|[^\s;|&<>()"'])+)""")
_VARIABLE = lazy_re(r"\$(?:(\w+)|\{(\w+)(?:\[[^]]*\])?\})")
_MOST_STEPS = 4


class Changes(NamedTuple):
    """The words of a script that name files, by what happens to those files."""

    edited: tuple[str, ...]  # they are written to, which also changes what a link leads to
    replaced: tuple[str, ...]  # they are moved, deleted or replaced by a new file, which a link survives
    indexed: tuple[str, ...]  # an index is written beside them
    walked: tuple[str, ...]  # they are read by a program that does not follow the links in a folder
    aliases: tuple[tuple[str, str], ...]  # a file, and the name or the folder that it is moved or linked to
    unpacks_unknown_files: bool


@lru_cache(maxsize=256)
def changes_in(script: str) -> Changes:
    """Finds the files that a script changes.

    A variable stands for every value that the script gives it, in any branch or loop.
    """
    commands = [each for each in reached(script) if not each.assigns]

    def resolved(words: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(value for word in words for value in _values_of(word, script)))

    def operands_of(pattern: re.Pattern[str]) -> list[str]:
        return [word for command in commands if pattern.match(command.line) for word in _operands(command)]

    redirected = [re.sub("[\"']", "", target) for target in _REDIRECTION.findall(script)]
    return Changes(
        edited=resolved([*redirected, *chain.from_iterable(map(_edited_by, commands))]),
        replaced=resolved(operands_of(_REPLACES)),
        indexed=resolved(word.rpartition("=")[2] for word in operands_of(_MAKES_AN_INDEX)),
        walked=resolved(operands_of(_WALKS_A_FOLDER)),
        aliases=tuple(alias for command in commands for alias in _aliases_by(command, script)),
        unpacks_unknown_files=any(map(_unpacks_unknown_files, commands)),
    )


def may_hide_a_write(script: str) -> bool:
    """Says whether it has a program that can open a file for writing, or redirects to a name that it works out."""
    has_other_programs = any(not _ONLY_PRINTS.fullmatch(command.program) for command in reached(script))
    return has_other_programs or bool(re.search(r">.*[$`*?]", script))


def _operands(command: Invocation) -> list[str]:
    return [word.text for word in command.words[1:] if not word.text.startswith("-")]


def _packs_in_place(command: Invocation) -> bool:
    """Such a program refuses a link, so its file counts as edited."""
    return bool(_PACKS.match(command.line)) and not _KEEPS_ITS_FILE.search(command.line)


def _edited_by(command: Invocation) -> Iterator[str]:
    yield from _named_outputs(command)
    if _EDITS_EVERY_OPERAND.match(command.line) or _packs_in_place(command):
        yield from _operands(command)
    elif _EDITS_LAST_OPERAND.match(command.line):
        yield from _operands(command)[-1:]


def _unpacks_unknown_files(command: Invocation) -> bool:
    """Its files are unknown if they come from `xargs`, or through a variable."""
    is_unknown = bool(command.wrapper) or any("$" in word for word in _operands(command))
    return is_unknown and _packs_in_place(command) and bool(_UNPACKS.search(command.line))


def _aliases_by(command: Invocation, script: str) -> Iterator[tuple[str, str]]:
    if _GIVES_ANOTHER_NAME.match(command.line) and (operands := _operands(command)):
        *sources, target = operands if len(operands) > 1 else [*operands, "."]
        yield from ((each, target) for source in sources for each in _values_of(source, script))


def _named_outputs(command: Invocation) -> Iterator[str]:
    """Yields the values of options such as `-o FILE` and `--output=FILE`."""
    words = [word.text for word in command.words]
    for word, following in zip(words, [*words[1:], ""], strict=True):
        name, equals, value = word.partition("=")
        if _OUTPUT_OPTION.fullmatch(name) and (equals or name.startswith("-")):
            yield value if equals else following


def _values_of(word: str, script: str, steps: int = _MOST_STEPS) -> Iterator[str]:
    """Yields what a word may be, if it starts with a variable that an assignment or a `for` loop sets."""
    variable = _VARIABLE.match(word)
    if not variable or not steps:
        yield word
        return
    name, rest = variable[1] or variable[2], word[variable.end() :]
    whole_path = r"(?:\$\((?:realpath|readlink -\w) )?"
    setters = rf"\bfor {name} in ([^;\n]*)|\b{name}\+?=\(([^)]*)\)|\b{name}=\"?{whole_path}([^\s;)]*)"
    for setter in re.finditer(setters, script):
        for value in re.sub("[\"']", "", setter[1] or setter[2] or setter[3] or "").split():
            yield from (each + rest for each in _values_of(value, script, steps - 1))
