"""The heap options of Java programs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import parse_size
from hpcsubmit.shell.options import Command, commands
from hpcsubmit.shell.parser import Word

_OPTION = lazy_re(r"(?<![\w-])-Xm([sx])([^\s\"',;:]*)")
_READABLE = lazy_re(r"[0-9]{1,15}[kmgt]?", re.I)
# The variables that Java or a program's start script reads, whether or not this script exports them.
_READ = lazy_re(r"(JAVA|JVM|JDK)\w*_OPT")
# Start scripts that hand every argument to the program, with what they read in its place.
_WRAPPERS = {"gatk": "--java-options", "vardict-java": "JAVA_OPTS", "VarDict": "JAVA_OPTS"}


class Heap(NamedTuple):
    """One -Xmx or -Xms."""

    word: Word  # its text is the option alone
    initial: bool
    value: str
    size: int | None  # in bytes, if Java can read the value
    instead: str  # where it belongs, if Java never sees it here


@lru_cache(maxsize=1024)
def commands_with_heaps(script: str) -> list[tuple[Command, list[Heap]]]:
    if "-Xm" not in script:  # this saves most scripts from being parsed
        return []
    return [(command, found) for command in commands(script) if (found := list(heaps(command)))]


def heaps(command: Command) -> Iterator[Heap]:
    if command.invocation.assigns and not (command.invocation.exported or _READ.search(command.program)):
        return
    texts = [word.text for word in command.words]
    for index, word in enumerate(command.words):
        for match in _OPTION.finditer(word.text) if "-Xm" in word.text else ():
            instead = _proper_place(command.program, texts, index) if match.start() == 0 else ""
            if (before := word.text[: match.start()]).endswith(":") and before.count("{") == before.count("}"):
                instead = "after a space, not after a colon"
            size = parse_size(match[2]) if _READABLE.fullmatch(match[2]) else None
            yield Heap(word._replace(text=match[0]), match[1] == "s", match[2], size, instead)


def _proper_place(program: str, texts: list[str], index: int) -> str:
    """Says where the heap option at `texts[index]` belongs. The text is empty if Java gets it where it is."""
    previous = texts[index - 1]
    if previous.startswith("--") and re.search("java|jvm|opt|arg", previous, re.I):  # as in `--java-options -Xmx4g`
        return ""
    if program == "java" and "-jar" in texts[: index - 1]:
        # Java reads its own options up to the jar's name.
        between = texts[texts.index("-jar") + 1 : index]
        return "" if all(text.startswith("-") for text in between) else "before -jar"
    # GATK 3, whose start script does pass it on, names its tool with -T.
    if program in _WRAPPERS and "-T" not in texts:
        return f"in {_WRAPPERS[program]}"
    return ""
