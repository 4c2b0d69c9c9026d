"""The programs that a script starts by name, and that its environment must therefore have."""

import re
import sys

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.parser import Invocation, Word, reached
from hpcsubmit.shell.programs import changes_path
from hpcsubmit.shell.syntax import unread_part

_BUILT_IN = """
    : . [ alias bg bind break builtin caller cd command compgen complete continue declare dirs disown echo enable eval
    exec exit export false fc fg getopts hash help history jobs kill let local logout mapfile ml module popd printf
    pushd pwd read readarray readonly return set shift shopt source suspend test time times trap true type typeset
    ulimit umask unalias unset wait
"""
_ON_EVERY_NODE = """
    awk base64 basename bash cat chmod cmp comm cp cut date df diff dirname du egrep expr fgrep find fold grep gunzip
    gzip head hostname id join ln ls md5sum mkdir mkfifo mktemp mv nl nproc od paste readlink realpath rev rm rmdir
    scp sed seq sh sha1sum sha256sum shuf sleep sort split ssh stat sync tac tail tar tee touch tr uname uniq wc
    which yes zcat zgrep
"""
# Nodes have these, though a small image may not.
_ON_MOST_NODES = ("bc", "bzip2", "curl", "openssl", "rsync", "unzip", "wget", "xz", "zip")
_PYTHON_IMPORT = lazy_re(r"(?:^|;)\s*(?:from +(\w+)|import +([\w., ]+))", re.M)
_PYTHON_STARTS_PROGRAMS = lazy_re(r"subprocess|os\.(system|popen|exec|spawn)|importlib|__import__")
# The container runtime brings the driver's programs, and the compiler has checks of its own.
_OF_THE_GPU = ("nvidia-", "rocm", "nvcc")
_NAME = lazy_re(r"[A-Za-z][\w.+-]*", re.A)
# After one of these, the script may have programs that its environment had not.
_BRINGS_PROGRAMS = lazy_re(r"\binstall\b|\balias |\bapk add\b|\b(ln|cp|mv) .*/bin\b|\beval ")


def _programs(script: str) -> list[Invocation]:
    own = {*_BUILT_IN.split(), *re.findall(r"([\w.-]+) *\(\)", script), *re.findall(r"\bfunction +([\w.-]+)", script)}
    commands = (each for each in reached(script) if not each.assigns and not each.container)
    return [each for each in commands if _NAME.fullmatch(each.program) and each.program not in own]


def special_programs(script: str) -> list[str]:
    """Returns the programs that the script may start, other than the tools that every Linux has."""
    return [each.program for each in _programs(script) if each.program not in _ON_EVERY_NODE.split()]


def missing_on_a_node(script: str) -> list[str]:
    """Returns the programs that the script may start, and that a node with no image may well lack."""
    at_hand = {*_ON_EVERY_NODE.split(), *_ON_MOST_NODES}
    return [each.program for each in _programs(script) if each.program not in at_hand and not _is_plain_python(each)]


def _is_plain_python(command: Invocation) -> bool:
    """Says whether it runs Python code that stands in the script, and that needs only the standard library."""
    if not re.fullmatch("python3?", command.program):
        return False
    arguments = [word.text for word in command.words[1:]]
    code = {"-": command.document, "-c": "".join(arguments[1:2])}.get(arguments[0] if arguments else "-", "")
    named = ",".join(first or others for first, others in _PYTHON_IMPORT.findall(code))
    modules = re.findall(r"(?:^|,) *(\w+)", named)
    return bool(code) and sys.stdlib_module_names.issuperset(modules) and not _PYTHON_STARTS_PROGRAMS.search(code)


def needed_programs(script: str) -> list[Word]:
    """Returns the programs that the script is sure to start, each once.

    There are none if it may find or bring programs by its own means.
    """
    if changes_path(script) or _BRINGS_PROGRAMS.search(script):
        return []
    if not (programs := _programs(script)) or unread_part(script) is not None:
        return []
    # After a wrapper's options, such as those of `xargs -I {} -a list`, the next word may not be the program.
    sure = (each for each in programs if each.sure and not any(word.text[:1] == "-" for word in each.wrapper))
    first: dict[str, Word] = {}
    for each in sure:
        first.setdefault(each.words[0].text, each.words[0])
    return [word for program, word in first.items() if "/" not in program and not program.startswith(_OF_THE_GPU)]
