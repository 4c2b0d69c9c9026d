"""Reading Cromwell's configuration files."""

import logging
import re
from pathlib import Path
from typing import Any

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.source import Place, Source
from hpcsubmit.system.files import read_source, stamp

_INCLUDE = re.compile(r'^[ \t]*include\s+(?:required\()?(classpath|url|file)?\(?\s*"([^"\n]*)"[ \t)]*', re.M)
MAX_INCLUDE_DEPTH = 20


def read_hocon(source: Source) -> dict[str, Any]:
    from pyhocon import ConfigFactory, ConfigParser

    logging.getLogger("pyhocon").setLevel(logging.ERROR)
    try:
        tree = ConfigFactory.parse_string(_with_includes(source, 0), resolve=False)
        # A substitution may name one of Cromwell's own settings.
        ConfigParser.resolve_substitutions(tree, accept_unresolved=True)
        return dict(tree)
    except InputError:
        raise
    except Exception as error:  # pyhocon lets pyparsing's errors and its own slips through
        line = getattr(error, "lineno", 0)
        place = source.place(source.offset(line, getattr(error, "col", 1))) if line else Place(source.path)
        raise InputError(f"is not valid HOCON: {str(getattr(error, 'msg', error))[:120]}", place) from None


def _with_includes(source: Source, depth: int) -> str:
    """Local files are put in place. Cromwell's classpath is not here, and a URL is not fetched."""

    def included(match: re.Match[str]) -> str:
        path = Path(source.path).parent / match[2]
        if match[1] in ("classpath", "url") or "://" in match[2] or not stamp(path):
            return ""
        if depth >= MAX_INCLUDE_DEPTH:
            raise InputError("the includes are circular", source.place(*match.span(2)))
        return _with_includes(read_source(path), depth + 1)

    return _INCLUDE.sub(included, source.text)


def dig(tree: Any, *keys: str) -> Any:
    """The value at a path, or None."""
    for key in keys:
        tree = dict(tree).get(key) if isinstance(tree, dict) else None
    return None if type(tree).__name__ == "NoneValue" else tree
