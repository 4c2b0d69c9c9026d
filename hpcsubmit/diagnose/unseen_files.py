"""Files that a job could not open. The disk shows whether they are missing, or only out of the job's sight."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hpcsubmit.failures import (
    LOOSE_REACH,
    LogMatch,
    Signature,
    follows_an_exception,
    follows_another_programs_error,
    general_signature,
)
from hpcsubmit.jobs import task_folder
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system.files import shown
from hpcsubmit.system.log_lines import Level, Line

_PATH = r"""(?<![\w.~/-])(/[^\s'"‘’`:,;()<>]*[^\s'"‘’`:,;()<>.])"""  # noqa: RUF001
_MISSING = r"no such file|not found|does ?n[o']t exist|not exist"
# The path stands right before the complaint, or right after it.
_BEFORE = lazy_re(rf"{_PATH}\W{{0,4}}(?:(?:was|is|for reading)\W+)?(?:\[errno 2\] )?(?:{_MISSING})", re.I)
_AFTER = lazy_re(
    rf"(?:{_MISSING}|(?:cannot|could not|can't|unable to) (?:find|open))(?! in\b)[a-z ]{{0,20}}\W{{0,4}}{_PATH}", re.I
)
_OTHER_REASON = lazy_re(
    r"denied|exec format|read-only|too many|no space|quota|is a directory|writing|error (reading|closing)", re.I
)
# An image has its own, so what the host has there says nothing.
_SYSTEM = lazy_re(r"/(usr|s?bin|lib\w*|etc|proc|sys|dev|run|opt/conda)(/|$)")
_LAST_LINES = 30
# A complaint that gives no reason, and the file that it names.
_UNOPENED = lazy_re(
    r"(?:can ?not|could ?n[o']t|can't|unable to|fail(?:ed)? to|error(?: in)?|problem) "
    r"(?:open|read|access|load|find|stat)(?:ing)?\b(?: \.\w+ file)?[\w :-]{0,40}?(?:[\w.]+(?==))?"
    r"""[\s'"`(\[=]+([\w./*+-]*[\w*]\.[A-Za-z]\w{0,7})(?![\w/:]\S|\.\w)""",
    re.I,
)
# Such a complaint may be about the file's index, a class of Java's, or a file that the program could not make.
_OF_NO_INPUT = lazy_re(r"\b(index|class)\b|(?<![/.\w])out(put)?\b(?![/.]\w)|\.(log|tmp)\b", re.I)


def unseen_file(ends: Iterable[list[Line]], in_container: bool) -> LogMatch | None:
    """Looks in the last lines of each of a job's logs for a file that the job could not see.

    Programs also "cannot open" a file whose content they refuse, so outside a container they must call it missing.
    """
    for lines in ends:
        for line in reversed(lines[-_LAST_LINES:]):
            if line.level < Level.PLAIN or _OTHER_REASON.search(line.text):
                continue
            is_clear = in_container or re.search(f"{_MISSING}|find", line.text, re.I)
            paths = (*_BEFORE.finditer(line.place.text), *_AFTER.finditer(line.place.text)) if is_clear else ()
            for found in paths:
                if signature := _explained(found[1], Path(line.place.file)):
                    return LogMatch(signature, line.place._replace(column=found.start(1) + 1, width=len(found[1])))
            if line.level == Level.ERROR and not line.is_echo and not re.search(_MISSING, line.text, re.I):
                break  # the job went on, and failed for another reason
    return None


def absent_file(ends: Iterable[list[Line]], folder: Path, script: str) -> LogMatch | None:
    """Find a last complaint about a file that cannot be opened, where the disk shows that it does not exist."""
    for lines in ends:
        for line in reversed([line for line in lines if not line.in_usage][-LOOSE_REACH:]):
            if follows_an_exception(line.place, lines) or follows_another_programs_error(line.place, lines):
                break
            found = _UNOPENED.search(line.place.text)
            gives_no_reason = line.level >= Level.PLAIN and not _OTHER_REASON.search(line.text)
            is_of_an_input = found and not _OF_NO_INPUT.search(line.text) and _has_a_known_place(found[1], script)
            if found and gives_no_reason and is_of_an_input and is_absent(found[1], folder):
                place = line.place._replace(column=found.start(1) + 1, width=len(found[1]))
                return LogMatch(general_signature("file-missing"), place)
            if line.level == Level.ERROR and not line.is_echo:
                break
    return None


def _has_a_known_place(name: str, script: str) -> bool:
    """A program may leave out the folder of a file whose name it has made from a prefix, such as `results/S1`."""
    return not re.search(rf"/{re.escape(name.partition('.')[0])}(?![\w./-])", script)


def is_absent(path: str, folder: Path) -> bool:
    """A container may have a file that this host lacks, so an absolute path counts only if its folder is here."""
    if os.path.isabs(path):
        return not _SYSTEM.match(path) and os.path.isdir(os.path.dirname(path)) and not os.path.exists(path)
    return not any(map(os.path.exists, places_of(path, folder)))


def places_of(path: str, folder: Path) -> list[Path]:
    """Returns where a path of the command may lead, since each engine has its own working folder."""
    return [place / path for place in (folder, folder / "work", folder.parent / "work")]


def _explained(path: str, log: Path) -> Signature | None:
    if Path(path).is_relative_to(task_folder.PRIVATE_HOME):
        if not _is_older(real := Path.home() / Path(path).relative_to(task_folder.PRIVATE_HOME), log):
            return None
        message = f"the job has a home folder of its own, and missed {real}, which is in the real one"
        help = "give the file as an input, or set `container.private = false` in the site file to share the real home"
        return Signature("private-home", message, help)
    here = Path(path)
    if path.startswith("/cromwell-executions/") and "/call-" in path:  # as Cromwell's containers name it
        here = Path(os.path.abspath(log).partition("/call-")[0] + path[path.index("/call-") :])
    if _SYSTEM.match(path) or not _is_older(here, log):
        return None
    target = f", a link to {here.resolve()}" if here.is_symlink() else ""
    help = "bind its folder into the container (container.binds in the site file), and check that the nodes mount it"
    if re.match(r"(/var)?/tmp/", path):
        help += "; a job's /tmp is its own unless the site file has `container.private = false`"
    return Signature("path-not-visible", f"the job missed {shown(here)}{target}, which exists here", help)


def _is_older(path: Path, log: Path) -> bool:
    """Says whether the file exists, and was not made after the job complained."""
    with suppress(OSError, ValueError):
        return path.stat().st_ctime <= log.stat().st_mtime + 2
    return False
