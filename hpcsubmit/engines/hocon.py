"""Reading Cromwell's configuration files."""

import re
from pathlib import Path
from typing import Any

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.source import Place, Source
from hpcsubmit.system.files import read_source, stamp

# Strings and comments are matched so that they are passed over.
_INCLUDE = re.compile(
    r'"""[\s\S]*?"""|"(?:[^"\\\n]|\\.)*"|(?:#|//).*'
    r'|(?<![\w.-])include\s*(?P<required>required\s*\(\s*)?(?:(?P<kind>\w+)\s*\(\s*)?"(?P<name>[^"\n]*)"[ \t)]*',
    re.I,
)
MAX_INCLUDE_DEPTH = 20


def read_hocon(source: Source) -> dict[str, Any]:
    import logging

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
        if (name := match["name"]) is None:
            return match[0]
        path, place = Path(source.path).parent / name, source.place(*match.span("name"))
        if match["kind"] not in (None, "file") or "://" in name:
            return ""
        if not stamp(path):
            # With no `file()`, Cromwell looks on its classpath too.
            if match["required"] and match["kind"]:
                raise InputError(f"the include {name} does not exist", place)
            return ""
        if depth >= MAX_INCLUDE_DEPTH:
            raise InputError("the includes are circular", place)
        return _with_includes(read_source(path), depth + 1)

    return _INCLUDE.sub(included, source.text)


def _dig(tree: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        tree = dict(tree).get(key) if isinstance(tree, dict) else None
    return tree


def table_at(tree: Any, *keys: str) -> dict[str, Any]:
    """Empty if there is none. Keys that are set to null are left out."""
    found = _dig(tree, keys)
    entries = dict(found).items() if isinstance(found, dict) else ()
    return {key: value for key, value in entries if value is not None and type(value).__name__ != "NoneValue"}


def text_at(tree: Any, *keys: str) -> str:
    return found if isinstance(found := _dig(tree, keys), str) else ""
