"""Cromwell's configuration files, read with their includes, and written."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from hpcsubmit.engines.base import BadConfigError
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place, Source
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.system.files import read_source, stamp

_LITERAL = r'"""[\s\S]*?"{3,}|"(?:[^"\\\n]|\\.)*"|(?:#|//).*|\$\{[^}\n]*\}'
# Strings and comments are matched so that they are ignored.
_INCLUDE = lazy_re(
    rf"{_LITERAL}|(?<![\w.-])include\s*(?P<required>required\s*\(\s*)?"
    r'(?:(?P<kind>\w+)\s*\(\s*)?"(?P<name>[^"\n]*)"[ \t)]*'
)
_IN_JAR = lazy_re(r"/?(application|reference|cromwell-version)[\w.]*")
_ROOT_BRACE = lazy_re(r"(?:\s|(?:#|//).*+)*+\{")
_MOST_UNDEFINED = 50


class Hocon(NamedTuple):
    """A file's settings. A value from a variable that is not set here holds UNKNOWN."""

    tree: dict[str, Any]
    sources: list[Source]  # the file, then those that it includes


def read_hocon(source: Source, built_in: str = "") -> Hocon:
    """Reads a configuration.

    `built_in` gives what the file does not. Raises BadConfigError where Cromwell would fail, else InputError.
    """
    import hocon

    sources = {source.path: source}

    def included(path: str) -> str:
        if not stamp(path):
            raise FileNotFoundError(path)
        sources[path] = read_source(path)
        return _prepared(sources[path])

    variables = dict(os.environ)
    while True:
        try:
            folder = os.path.dirname(os.path.abspath(source.path))
            config = hocon.parse(_after(built_in, source), base_dir=folder, env=variables, read_file=included)
            return Hocon(config.to_object(), list(sources.values()))
        except hocon.ParseError as error:
            *_, last = sources.values()
            faulty = sources.get(error.file or "", last)
            line = error.line - (built_in.count("\n") + 1 if faulty is source else 0)
            raise _malformed(faulty, line, error.col, str(error)) from None
        except hocon.ResolveError as error:
            # It may be a variable of the environment, or a setting in Cromwell's jar.
            elsewhere = re.fullmatch(r"[A-Z_0-9]+|[\w-]+(\.[\w-]+)+", error.path) and error.path not in variables
            if not elsewhere or len(variables) > len(os.environ) + _MOST_UNDEFINED:
                raise _unresolved(source, error.path, str(error), UNKNOWN in variables.values()) from None
            variables[error.path] = UNKNOWN
        except (hocon.ConfigError, ValueError) as error:
            raise InputError(f"cannot be read as HOCON: {error}", Place(source.path)) from None


def _after(built_in: str, source: Source) -> str:
    """Joins the texts. With a fallback, the library loses what a table inherits if a later line adds to that table."""
    text = _prepared(source)
    at = brace.end() if (brace := _ROOT_BRACE.match(text)) else 0
    return f"{text[:at]}{built_in}\n{text[at:]}"


def _malformed(source: Source, line: int, column: int, cause: str) -> BadConfigError:
    offset = min(source.offset(line, column), len(source.text.rstrip()) - 1)
    place = source.place(offset)
    help = "write each backslash twice, or use triple quotes" if "\\" in place.text else ""
    return BadConfigError(f"is not valid HOCON: {cause[:120]}", place, help)


def _unresolved(source: Source, name: str, cause: str, guessed: bool) -> InputError:
    start = source.text.find(f"${{{name}}}")
    place = source.place(start, start + len(name) + 3)
    if guessed or os.path.isabs(name):
        return InputError(cause[:200], place)
    help = "put the value in quotes, so that `${...}` is left for the command" if re.fullmatch(r"\w+", name) else ""
    return BadConfigError(cause[:200], place, help)


def _prepared(source: Source) -> str:
    """Returns the text without the includes that cannot be followed: Cromwell's jar is not read,
    and a URL is not fetched.
    """
    _check_what_the_library_allows(source)

    def include(match: re.Match[str]) -> str:
        if (name := match["name"]) is None:
            return match[0]
        beside = os.path.join(os.path.dirname(os.path.abspath(source.path)), name)
        # file() starts from the folder in which Cromwell is started, which may be either.
        paths = [os.path.abspath(name), beside] if match["kind"] == "file" else [beside]
        found = [path for path in paths if any(stamp(path + ending) for ending in ("", ".conf", ".json"))]
        if match["kind"] in (None, "file") and found and "://" not in name:
            if os.path.abspath(source.path) in (found[0], f"{found[0]}.conf"):
                raise BadConfigError("the includes are circular", source.place(*match.span("name")))
            return f"include file({json.dumps(found[0], ensure_ascii=False)})" + "\n" * match[0].count("\n")
        # With no `file()`, Cromwell looks in its jar too.
        is_elsewhere = match["kind"] or _IN_JAR.fullmatch(name) or "://" in name
        if match["required"] and (match["kind"] == "file" or not is_elsewhere):
            raise InputError(f"the include {name} does not exist", source.place(*match.span("name")))
        return 'include file("")' + "\n" * match[0].count("\n")

    return _INCLUDE.sub(include, source.text)


def _check_what_the_library_allows(source: Source) -> None:
    """Cromwell refuses a `}` too many, and `=` or `:` in a value with no quotes."""
    bare = re.sub(_LITERAL, lambda match: re.sub(r".", "_", match[0]), source.text)
    depth = 0
    for brace in re.finditer("[{}]", bare):
        if (depth := depth + (1 if brace[0] == "{" else -1)) < 0:
            raise BadConfigError("is not valid HOCON: this `}` closes nothing", source.place(brace.start()))
    if found := re.search(r"[=:][^,{}\[\]\n=:]*([=:])", bare):
        message = f"is not valid HOCON: a value with `{found[1]}` needs quotes"
        raise BadConfigError(message, source.place(found.start(1)))


def _dig(tree: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def table_at(tree: Any, *keys: str) -> dict[str, Any]:
    """Returns the table under these keys, which is empty if there is none. Keys that are set to null are left out."""
    found = _dig(tree, keys)
    return {key: value for key, value in found.items() if value is not None} if isinstance(found, dict) else {}


def text_at(tree: Any, *keys: str) -> str:
    return found if isinstance(found := _dig(tree, keys), str) else ""


def hocon_lines(tree: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """The keys must be plain words, and no text may hold three quotes in a row."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from (f"{indent}{key} {{", *hocon_lines(value, f"{indent}  "), f"{indent}}}")
        elif isinstance(value, str) and "\n" in value:
            yield f'{indent}{key} = """{value}"""'
        else:
            yield f"{indent}{key} = {json.dumps(value, ensure_ascii=False)}"
