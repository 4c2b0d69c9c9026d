"""The paths of this machine that a text names: a command, or a small file such as a genome table."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, islice

from hpcsubmit.model.regexes import lazy_re

TEMPORARY = ("/tmp", "/var/tmp")

# The texts that one path in a command may be, longest first.
Spellings = tuple[str, ...]

_HOME = r'(?:~|\$HOME"?|\$\{HOME\}"?)'
# A path starts a word, or follows `=`, `:`, a short option or file://. After `)` or `}` it continues another one.
_BEFORE = lazy_re(rf"(?:(?<![\w./~)}}*$-])(?:-[A-Za-z])?|file://)({_HOME})?\Z")
_WORD = r"""(?:\\ |[^\s'"`;|&<>(){}\[\]$*?,:\\\0\ufffd]+)*"""
# In quotes or in a cell of a table, a path may hold spaces and other such signs. It then goes on to one of these.
_LONGER_ENDS = ("'", '"', ",", " ")
# This has a group for each such longer text, and a last one for the plain word.
_SPELLINGS = lazy_re("".join(rf"(?=([^{end}\t\n\r]{{0,1000}}))" for end in _LONGER_ENDS) + f"({_WORD})")
_MAKES_FOLDER = lazy_re(r"\bmkdir\s[^\n;|&]*")
_WRITES = lazy_re(r"\b(?:touch|tee)\s[^\n;|&]*|>\s*\S+")
_MOST_MATCHES = 8
_LONGEST_PATH = 4096

# The image has its own programs, libraries and settings, and a command that names these means the image's.
_SYSTEM = lazy_re(
    r"/(?:s?bin|lib\w*|etc|proc|sys|dev|run|boot|var/(?:lib|log|run|cache|spool|lock))(?:/|$)"
    r"|/usr(?:/local)?/(?:s?bin|lib\w*|include|etc|cuda[^/]*)(?:/|$)"
    r"|(?:/|/opt|/var|/usr(?:/local)?(?:/share)?)$"
)


def is_system(path: str) -> bool:
    return bool(_SYSTEM.match(path))


def named_paths(text: str) -> list[str]:
    """Returns the paths in a text that exist, each once. One that is written with `~` or `$HOME` starts with `~/`."""
    return existing_paths(spelled_paths(text), text)


def may_name_a_file(text: str, is_file: Callable[[str], bool]) -> bool:
    """Says quickly whether `named_paths` could give anything but folders."""
    paths = list(chain.from_iterable(spelled_paths(text)))
    return any(map(_may_be_a_prefix, paths)) or any(map(is_file, paths))


def _may_be_a_prefix(path: str) -> bool:
    """Says whether `_near` could look for files whose names start with this path."""
    return path.count("/") < 3 or path.startswith("~")


def existing_paths(spelled: Iterable[Spellings], text: str) -> list[str]:
    """Returns those of a text's paths that exist.

    What a command makes in /tmp or in its home is its own, even if this machine has something of that name.
    """
    candidates = dict.fromkeys(spelled)
    made = _made_by(text) if candidates else set()
    found: dict[str, None] = {}
    for spellings in candidates:
        word = spellings[-1]
        if is_system(word) or _is_own(word, made):
            continue
        whole = next((path for path in spellings if os.path.exists(os.path.expanduser(path))), None)
        found |= dict.fromkeys([whole.rstrip("/")] if whole else _near(word))
    return [path for path in found if path not in ("", "~") and not is_system(path) and not _is_temporary(path)]


@cache
def _first_slash() -> re.Pattern[str]:
    """Finds the first slash before a folder of the root, or after the home.

    It is quick on data with many slashes, such as FASTQ.
    """
    roots = "|".join(map(re.escape, os.listdir("/")))
    return re.compile(rf"""/(?:(?=(?:{roots})(?![\w.-]))|(?<=~/)|(?<=HOME/)|(?<=HOME["}}]/)|(?<=HOME}}"/))""")


def spelled_paths(text: str) -> Iterator[Spellings]:
    """Yields all that looks like a full path in a text, whether it exists or not."""
    for slash in _first_slash().finditer(text):
        at = slash.start()
        if before := _BEFORE.search(text, max(0, at - 16), at):
            rest = text[at : at + _LONGEST_PATH].partition("\n")[0]
            if spellings := _spellings(rest, "~" if before[1] else ""):
                yield spellings


@lru_cache(maxsize=1024)
def _spellings(rest_of_line: str, home: str) -> Spellings:
    """Reads the path with which a text starts. The shards of a call repeat most of their paths."""
    found = _SPELLINGS.match(rest_of_line)
    assert found
    *others, word = found.groups()
    longer = sorted({other for other in others if len(other) > len(word)}, key=len, reverse=True)
    if len(word) <= 1 and not longer:
        return ()
    return tuple([home + os.path.normpath(path) for path in (*longer, word.replace("\\ ", " "))])


def _is_temporary(path: str) -> bool:
    """Programs choose fixed names in /tmp, so a file of that name here is no sign that the task means it."""
    return path in TEMPORARY or os.path.dirname(path) in TEMPORARY


def _made_by(command: str) -> set[str]:
    """Returns the folders that it makes, and the files that it writes straight into its home."""
    folders = {path for match in _MAKES_FOLDER.finditer(command) for *_, path in spelled_paths(match[0])}
    files = {path for match in _WRITES.finditer(command) for *_, path in spelled_paths(match[0])}
    return folders | {path for path in files if os.path.dirname(path) == "~"}


def _is_own(path: str, made: set[str]) -> bool:
    private = path.startswith(("~/", "/tmp/", "/var/tmp/"))
    return private and any(f"{path}/".startswith(f"{own}/") for own in made if own not in TEMPORARY)


def _near(path: str) -> list[str]:
    """Returns what is near a path that does not exist.

    It may be the prefix of an index, the start of a pattern, or an output.
    """
    folder = os.path.dirname(path)
    if folder.count("/") > (0 if path.startswith("~") else 1) and not folder.startswith("~/."):
        return [folder] if os.path.isdir(os.path.expanduser(folder)) else []
    matches = glob.iglob(glob.escape(os.path.expanduser(path)) + "[._-]*")
    return [os.path.join(folder, os.path.basename(match)) for match in islice(matches, _MOST_MATCHES)]
