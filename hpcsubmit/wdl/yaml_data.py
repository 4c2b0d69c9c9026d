"""YAML as JSON data. A word keeps its spelling until its input's type is known, so the sample `007` stays `007`."""

from __future__ import annotations

from typing import Any

import yaml

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place, Source
from hpcsubmit.wdl.json_values import Unquoted

MAX_NODES = 5_000_000  # an alias counts each time that it is used
_FOREIGN_COMMENT = lazy_re(r"(?<!\S)/[/*]")


class CommentError(InputError):
    """A comment starts with `//` or `/*`. YAML would take it and what follows it for one word."""


def read_yaml(source: Source) -> Any:
    """Reads a YAML text. Raises InputError."""
    try:
        top = yaml.compose(source.text, yaml.SafeLoader)
        return _YamlReader(source).data(top) if top else {}
    except yaml.MarkedYAMLError as error:
        at = min(error.problem_mark.index if error.problem_mark else 0, len(source.text.rstrip()) - 1)
        raise InputError(f"is neither JSON nor YAML: {error.problem}", source.place(at, at + 1)) from None
    except yaml.YAMLError:
        raise InputError("is neither JSON nor YAML: it holds a control character", Place(source.path)) from None
    except RecursionError:
        raise InputError("holds a value that is too deep or too large", Place(source.path)) from None


class _YamlReader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._nodes = 0

    def data(self, node: yaml.Node, in_brackets: bool | None = False) -> Any:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [self.data(item, node.flow_style) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._members(node)
        if in_brackets:
            self._refuse_comment(node)
        if node.tag.endswith(":null"):
            return None
        return node.value if isinstance(node, yaml.ScalarNode) and node.style else Unquoted(node.value)

    def _refuse_comment(self, node: yaml.Node) -> None:
        if isinstance(node, yaml.ScalarNode) and not node.style and (mark := _FOREIGN_COMMENT.search(node.value)):
            at = self._source.text.find(mark[0], node.start_mark.index)
            help = "start a comment with `#`, or put text in quotes"
            raise CommentError(f"`{mark[0]}` starts no comment in JSON or YAML", self._source.place(at, at + 2), help)

    def _members(self, node: yaml.MappingNode) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        members: dict[str, Any] = {}
        for key, item in node.value:
            if node.flow_style:
                self._refuse_comment(key)
            value, at = self.data(item, node.flow_style), key.start_mark.index
            if not isinstance(key, yaml.ScalarNode):
                raise InputError("a key must be a name", self._source.place(at))
            if key.tag.endswith(":merge"):
                for other in value if isinstance(value, list) else [value]:
                    merged = other | merged if isinstance(other, dict) else merged
            elif members.setdefault(key.value, value) != value and not key.value.startswith("#"):
                raise InputError(f"`{key.value}` is given twice, with different values", self._source.place(at))
        return merged | members
