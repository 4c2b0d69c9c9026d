"""Text to syntax tree, with miniwdl's grammars."""

from __future__ import annotations

import re
import unicodedata

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Source
from hpcsubmit.model.words import listing
from hpcsubmit.system.cache import Cache, digest
from hpcsubmit.wdl.builder import Builder, SecondWorkflowError
from hpcsubmit.wdl.expression_builder import MalformedError
from hpcsubmit.wdl.grammar import GRAMMARS, rules_of
from hpcsubmit.wdl.parse_loop import Parser, UnexpectedError
from hpcsubmit.wdl.parse_tables import Tables, tables_of
from hpcsubmit.wdl.syntax import Declaration, Document

NO_VERSION = "the file has no `version` line, so it is read as WDL draft-2"

_VERSION = lazy_re(r"(?:\s|#[^\n]*+|/\*(?s:.*?)\*/)*+version[ \t]+([^\s#]+)")
_TEMPLATE_MARK = lazy_re(r"\{\{ *\w[^{}\n]*\}\}|\{%[^\n]*%\}")
_tables: dict[str, Tables] = {}
_parsers: dict[str, Parser] = {}


class UnsupportedError(InputError):
    """A file that is not read here, though its owners may have a use for it."""


def looks_like_wdl(source: Source) -> bool:
    return bool(_VERSION.match(source.text))


def parse(source: Source, cache: Cache) -> Document:
    """Parses a file. Raises InputError, with the place, for text that is not WDL."""
    return cache.kept(lambda: _parse(source, cache), "document", source.text)


def _parse(source: Source, cache: Cache) -> Document:
    declared = _VERSION.match(source.text)
    version = declared[1] if declared else "draft-2"
    grammar = GRAMMARS.get(re.sub(r"^(1\.\d)\.\d+$", r"\1", version))
    if declared and not grammar:
        known = listing(["draft-2", "1.0", "1.1", "1.2", "1.3"])
        raise InputError(
            f"WDL version {version} is unknown", source.place(*declared.span(1)), f"these are read: {known}"
        )
    try:
        document: Document = _parser(grammar or version, cache).parse(source.text + "\n")
    except UnexpectedError as error:
        del _parsers[grammar or version]  # its builder is in the middle of a file
        raise _template(source, error.at) or _syntax_error(error, source, version) from None
    except MalformedError as error:
        del _parsers[grammar or version]
        kind = UnsupportedError if isinstance(error, SecondWorkflowError) else InputError
        raise kind(error.args[0], source.place(error.args[1])) from None
    return document._replace(version=version, interface=_interface(document))


def _interface(document: Document) -> str:
    parts: list[object] = [[each[2:] for each in document.imports], document.structs, document.enums]
    for each in document.definitions():
        declared = (*each.inputs.values(), *each.outputs.statements)
        parts += [each.name, each.declares_outputs, bool(each.command), list(each.body.names), len(each.inputs)]
        parts += [[(one.name, one.type[:3]) for one in declared if isinstance(one, Declaration)]]
    return digest(parts)


def _parser(grammar: str, cache: Cache) -> Parser:
    if grammar not in _parsers:
        _parsers[grammar] = parser_with(Builder(grammar == "draft-2"), grammar, cache)
    return _parsers[grammar]


def parser_with(builder: Builder, version: str, cache: Cache) -> Parser:
    grammar = GRAMMARS[version]
    if grammar not in _tables:
        _tables[grammar] = cache.kept(lambda: tables_of(rules_of(grammar)), "grammar", grammar)
    return Parser(_tables[grammar], builder)


def _template(source: Source, at: int) -> InputError | None:
    """Explains a syntax error that is at a mark of Jinja or a similar tool."""
    marks = (match for match in _TEMPLATE_MARK.finditer(source.text) if match.start() <= at < match.end())
    if not (mark := next(marks, None)):
        return None
    help = "fill it in first, and check the result"
    return UnsupportedError("this is a template of a WDL file, so it was not read", source.place(*mark.span()), help)


def _syntax_error(error: UnexpectedError, source: Source, version: str) -> InputError:
    start = error.at
    word = re.match(r"\w{1,40}|[^ \t\n]", source.text[start:])
    if not word:
        start, message = max(0, len(source.text.rstrip()) - 1), "the file ends too soon"
    elif not word[0].isascii() and not word[0].isalnum():
        message = f"unexpected {unicodedata.name(word[0][0], 'character').lower()} (U+{ord(word[0][0]):04X})"
        help = "type it again as a plain character; text that is copied from a web page or a document often has these"
        return InputError(f"syntax error: {message}", source.place(start, start + 1), help)
    else:
        message = f"unexpected `{word[0]}`"
    expected = error.expected
    words = sorted(
        f"`{each.word}`" if each.word else "a name" for each in expected if each.word or "a-z" in each.pattern
    )
    help = f"expected {listing(words, joiner='or')}" if 0 < len(words) == len(expected) <= 6 else ""
    if word and word[0] in ("enum", "else") and GRAMMARS.get(version) != "1.3":
        help = f"`{word[0]}` came with WDL 1.3, and this file is of version {version}"
    elif version == "draft-2":
        help = NO_VERSION + (help and f"; {help}")
    return InputError(f"syntax error: {message}", source.place(start, start + len(word[0] if word else " ")), help)
