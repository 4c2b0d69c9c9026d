"""Which file an index belongs to. Programs look for it beside that file, under a name that they derive."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from hpcsubmit.model.indexes import OF_FORMATS, OF_ONE_FILE, IndexKind
from hpcsubmit.model.json_data import absolute_paths_in


class Index(NamedTuple):
    """An index of some file."""

    path: str
    ending: str
    replaced: str = ""  # the ending of its file that it has dropped

    def name_beside(self, file: str) -> str:
        """Gives its path, if its file is at that one."""
        return file.removesuffix(self.replaced) + self.ending


def is_index(path: str) -> bool:
    return path.endswith(OF_ONE_FILE)


def pair_up(path: str, beside: Iterable[str], given: Any = None) -> Iterator[tuple[str, Index]]:
    """Yields the files that an index belongs to.

    That is one of those `beside` it. Otherwise it is one that was `given` to the call which made the index.
    Equal names alone say nothing: a BAM often has the same name before and after a step.
    """
    by_name = {os.path.basename(file): index for file, index in _possible_files(path)}
    own = [(file, index) for file, index in _possible_files(path) if file in beside]
    given_files = set(absolute_paths_in(given))
    inputs = [(file, by_name[name]) for file in given_files if (name := os.path.basename(file)) in by_name]
    yield from own
    if own:
        yield from (pair for pair in inputs if _is_same(pair[0], own[0][0]))
    elif len(inputs) == 1:
        yield from inputs


def families(paths: Collection[str]) -> Iterable[list[str]]:
    """Groups paths so that each file is followed by those that programs would take for its indexes."""
    groups = {path: [path] for path in paths}
    for path in filter(is_index, paths):
        if file := next((file for file, _ in _possible_files(path) if file in groups), None):
            groups[file] += groups.pop(path)
    return groups.values()


def _possible_files(path: str) -> Iterator[tuple[str, Index]]:
    for ending in filter(path.endswith, OF_ONE_FILE):
        start = path.removesuffix(ending)
        for replaced in ("", *OF_FORMATS.get(ending, IndexKind()).replaces):
            yield start + replaced, Index(path, ending, replaced)


def _is_same(first: str, second: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(first, second)
    return False
