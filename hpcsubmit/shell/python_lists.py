"""The command lines that a Python here-document writes as lists, for `subprocess` to run."""

import re
from collections.abc import Iterator

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.parser import Invocation, Word

_LIST = lazy_re(r"""\[(\s*["'](?:[^\[\]]|\[[^\[\]]*\])*)\]""")
_ITEM = lazy_re(r"""(?=\S)(?:'[^'\n]*'|"[^"\n]*"|\([^()]*\)|[^,'"()])+""")
_CONSTANT = lazy_re(r"""'([^'\n]*)'|"([^"\n]*)"|str\((\d+)\)""")


def listed_commands(python: Invocation, script: str) -> Iterator[Invocation]:
    """Python's own branches are not followed, so each counts as a command in a branch that does not run."""
    if "subprocess" not in python.document or not python.program.startswith("python"):
        return
    for found in _LIST.finditer(script, *python.document_span):
        if "#" in script[script.rfind("\n", 0, found.start()) + 1 : found.start()]:
            continue
        words = [_word(item) for item in _ITEM.finditer(script, *found.span(1))]
        if any(word.text.startswith("-") for word in words):
            # A list that starts with an option extends an earlier one.
            program = python.words[:1] if words[0].text.startswith(("-", "$")) else ()
            yield Invocation((*program, *words), optional=True, captured=False, dormant=True)


def _word(item: re.Match[str]) -> Word:
    """What Python works out is like a variable with no known value."""
    written = item[0].rstrip()
    constant = _CONSTANT.fullmatch(written)
    return Word("".join(constant.groups("")) if constant else "$_", item.start(), item.start() + len(written))
