"""The directives of a hand-written job script, read as its scheduler would."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place, Source
from hpcsubmit.model.words import UNKNOWN, one_slip_apart
from hpcsubmit.schedulers import Scheduler, get, with_queues
from hpcsubmit.schedulers.flags import FlagProblem, Flags

if TYPE_CHECKING:
    from hpcsubmit.sites.schema import Site

# A comment that has the shape of a directive: one word, then a flag. `##SBATCH` and `# #SBATCH` are switched off.
_CANDIDATE = lazy_re(r"([ \t]*)(#?[ \t!]{0,3}(?:[A-Za-z]{3,8}|\$))(?=[\s\u200b]+--?[A-Za-z])")
_WORD = lazy_re(r"""(?:[^\s"'\\]|\\(?!\n)|"[^"\n]*"|'[^'\n]*'|["'])+""")
_QUOTED = lazy_re(r""""([^"\n]*)"|'([^'\n]*)'""")
_VARIABLE = lazy_re(r"\$\{?([A-Za-z_]\w*|[0-9(])")
# What a workflow tool or sed will fill in before the script is submitted.
_PLACEHOLDER = lazy_re(r"\{\{.{0,200}?\}\}|\{\w[\w.]*\}")
_TORQUE = lazy_re(r"^[ \t]*#PBS\b.*(?:\bnodes=|\bppn=|\bprocs=|\s-[td]\s)|PBS_ARRAYID|PBS_NP\b", re.M)
_PBS_PRO = lazy_re(r"^[ \t]*#PBS\b.*(?:\bselect=|\s-J\s)", re.M)
_ODD_SPACE = lazy_re("[\u00a0\u2000-\u200b\u202f\u2060\u3000\ufeff]")
_OPENS_TEXT = lazy_re(r"""[^#]*(?:(?<!<)<<-? *["'\\]?[A-Za-z_]|#! ?/)""")
_PATH_FLAGS = ("-o", "-e", "-i", "-wd", "-d")


class Unread(NamedTuple):
    """A line that the scheduler does not read as it was meant."""

    place: Place
    reason: str
    help: str


@dataclass
class Script:
    """The directives of a job script, as words and as what they ask for."""

    scheduler: str
    flags: Flags = field(default_factory=Flags)
    words: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)  # one per word
    unread: list[Unread] = field(default_factory=list)


class _DirectiveLine(NamedTuple):
    start: int
    text: str
    in_body: bool  # after the first command
    may_be_text: bool  # after the start of a here-document or of a script within this one


def read_script(source: Source, site: Site | None = None, scheduler: str | None = None) -> Script | None:
    """Reads a script's directives, and returns None if it has none.

    `scheduler` counts only if the script has lines in its dialect.
    """
    if not (dialect := _dialect(source, (scheduler, site.scheduler if site else None))):
        return None
    script, problems, starts = Script(dialect.name), list[FlagProblem](), set[int]()
    foreign: list[Unread] = []
    for line in _lines(source.text, dialect):
        marker = re.match(rf"([ \t]*){re.escape(dialect.prefix)}", line.text)
        if marker and (odd := _ODD_SPACE.search(line.text.partition(" #")[0], marker.end())):
            reason = f"{dialect.title} does not take this character, U+{ord(odd[0]):04X}, for a space"
            place = source.place(line.start + odd.start(), line.start + odd.end())
            script.unread.append(Unread(place, reason, "type a plain space; such characters come with pasted text"))
            line = line._replace(text=_ODD_SPACE.sub(" ", line.text))
        if marker and (dialect.name == "sge" or not line.text[marker.end() :][:1].strip(" \t-")):
            place = source.place(line.start + marker.end(1), line.start + len(line.text))
            if line.may_be_text and not dialect.syntax.whole_file:
                continue
            if why := _why_unread(line, marker, dialect):
                script.unread.append(Unread(place, *why))
            elif not marker[1] or dialect.syntax.indented:
                starts.add(len(script.words))
                problems += _split(source, line, marker.end(), dialect, script)
        elif candidate := _CANDIDATE.match(line.text):
            place = source.place(line.start + candidate.end(1), line.start + candidate.end())
            if dialect.name == "slurm" and candidate[0] in ("#PBS", "#BSUB"):
                reason = f"sbatch obeys {candidate[0]} lines too, unless it is given --ignore-pbs"
                foreign.append(Unread(place, reason, "remove the line, or switch it off with a second `#`"))
            elif _is_slip(candidate[2], dialect.prefix) and not line.in_body:
                reason = f"`{candidate[2]}` is not `{dialect.prefix}`, so this is no directive"
                help = "correct it; to switch a directive off, put a second `#` before it"
                script.unread.append(Unread(place, reason, help))
    script.flags = _read_components(dialect, script.words, site, starts)
    script.flags.problems = sorted(script.flags.problems + problems, key=lambda problem: problem.index)
    if "--ignore-pbs" not in script.words:
        script.unread = sorted(script.unread + foreign)
    return script


def _read_components(dialect: Scheduler, words: list[str], site: Site | None, starts: set[int]) -> Flags:
    """Returns what the first component of a heterogeneous job asks for, with the problems of all."""
    ends = [index for index in sorted(starts) if "".join(words[index : index + 1]).lower() in dialect.syntax.separators]
    first, *others = (
        dialect.read([word if low < index < high else UNKNOWN for index, word in enumerate(words)], site, starts)
        for low, high in pairwise([-1, *ends, len(words)])
    )
    first.problems += [problem for flags in others for problem in flags.problems]
    return first


def _dialect(source: Source, preferred: tuple[str | None, ...]) -> Scheduler | None:
    candidates = [match[2] for line in source.text.split("\n") if (match := _CANDIDATE.match(line))]
    dialects = with_queues()
    present = [dialect for dialect in dialects if dialect.prefix in candidates]
    present = present or [d for d in dialects if d.name != "sge" and any(_is_slip(c, d.prefix) for c in candidates)]
    for name in preferred:
        if name in [dialect.name for dialect in present]:
            return get(name or "")
    if present and present[0].name == "pbs" and _TORQUE.search(source.text) and not _PBS_PRO.search(source.text):
        return get("torque")
    return present[0] if present else None


def _lines(text: str, dialect: Scheduler) -> Iterator[_DirectiveLine]:
    joined = rf"[ \t]*{re.escape(dialect.prefix)}(?:.*\\\n)*.*|" if dialect.syntax.continued else ""
    in_body = may_be_text = False
    for match in re.finditer(rf"^(?:{joined}.+)", text, re.M):
        yield _DirectiveLine(match.start(), match[0], in_body, may_be_text)
        stripped = match[0].strip()
        in_body = in_body or (bool(stripped) and not stripped.startswith("#"))
        may_be_text = may_be_text or (in_body and bool(_OPENS_TEXT.match(stripped)))


def _why_unread(line: _DirectiveLine, marker: re.Match[str], dialect: Scheduler) -> tuple[str, str] | None:
    """Says why a directive is not read, and how to fix that."""
    rest = line.text[marker.end() :].strip()
    if marker[1] and not dialect.syntax.indented:
        looks_meant = rest.startswith("-") and not line.in_body
        reason = f"{dialect.title} reads only directives that start in the first column"
        return (reason, "remove the space before it") if looks_meant else None
    if dialect.name == "sge" and rest and not rest.startswith(("-", "#")):
        return "Grid Engine takes every line that starts with `#$` for a directive", "put a space after the `#`"
    if line.in_body and not dialect.syntax.whole_file and rest:
        return f"{dialect.title} reads no directives after the first command", "move it above the first command"
    return None


def _is_slip(written: str, prefix: str) -> bool:
    """Recognises `# SBATCH`, `#!SBATCH`, `#sbatch`, `SBATCH` and `#SBTACH`. But `# sbatch -p x` is a note on usage."""
    name, meant = written.lstrip("#! \t"), prefix[1:]
    if written == prefix or name == "$":
        return False
    if written != f"#{name}":
        return name == meant
    if name.upper() == meant or sorted(name) == sorted(meant):
        return True
    return len(meant) > 3 and one_slip_apart(name, meant)


def _split(
    source: Source, line: _DirectiveLine, offset: int, dialect: Scheduler, script: Script
) -> Iterator[FlagProblem]:
    """Add a directive's words to the script."""
    syntax = dialect.syntax
    text = line.text
    if syntax.comment == "anywhere":
        text = text[:offset] + text[offset:].partition("#")[0]
    text = _PLACEHOLDER.sub(lambda match: match[0] if "$" in text else UNKNOWN * len(match[0]), text)
    for match in _WORD.finditer(text, offset):
        written, index = match[0], len(script.words)
        outside = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), written).replace("\\#", "__")
        cut = outside.find("#") if syntax.comment == "unquoted" else -1
        if cut == 0:
            return
        place = source.place(line.start + match.start(), line.start + match.end())
        word = _QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", written[:cut] if cut > 0 else written)
        refused: tuple[str, str] | None = None
        if written.startswith("#") and syntax.comment == "refused":
            refused = f"{dialect.title} refuses a comment after a directive", "move it to a line of its own"
        elif re.search("(?<!\\\\)[\"']", outside[:cut] if cut > 0 else outside):
            help = "close it, and use no `#`" if syntax.comment == "anywhere" else "close it"
            refused = "this quote is not closed", help
        elif " #" not in text[offset : match.end()] and (name := _unexpanded(word, script.words[-1:], dialect)):
            help = "write the value out, or give the flag on the command line"
            script.unread.append(Unread(place, f"{dialect.title} does not expand `${name}` in a directive", help))
            word = word[: word.index("$")] + UNKNOWN
        script.places.append(place)
        script.words.append(UNKNOWN if refused else word)
        if refused:
            yield FlagProblem("invalid", index, *refused)
            return
        if cut > 0 or (match.end() == len(text) < len(line.text)):
            yield FlagProblem(
                "suspicious", index, f"`#` starts a comment here, so this is `{word}`", "leave out the `#`"
            )
            return


def _unexpanded(word: str, before: list[str], dialect: Scheduler) -> str:
    in_path = word.startswith(_PATH_FLAGS) or any(flag in _PATH_FLAGS for flag in before)
    expanded = dialect.syntax.expanded if in_path else ()
    names: list[str] = _VARIABLE.findall(word)
    return next((name for name in names if not any(re.match(pattern, name) for pattern in expanded)), "")
