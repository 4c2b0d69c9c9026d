"""The inputs files that a repository has for its workflows."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hpcsubmit.jobs.selection import InputSet
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system.files import read_ends, read_source
from hpcsubmit.wdl.input_files import inputs_in
from hpcsubmit.wdl.loader import Module

DOCKSTORE_FILES = (".dockstore.yml", ".github/.dockstore.yml")

_MOST_BYTES = 1 << 20
_GLANCE_BYTES = 4096
_FULL_NAME = lazy_re(r'[{,]\s*"(\w+)\.[\w.]+"\s*:')
# What stands in for a value: a type as womtool prints it, Terra's or a template's variable, or <a description>.
_PLACEHOLDER = lazy_re(
    r'^"(String|Int|Float|Boolean|File|Directory|Object|(Array|Map|Pair)\[.*\]|WomCompositeType.*)[?+]*( *\(.*\))?"$'
    r'|\$\{|\{\{|"\$[A-Za-z]|<[^<>]+>|"(this|workspace)\.\w+"|(?i:"(todo|tbd|change_?me|x{3,}|\.\.\.)"|\byour[-_])'
    r'|"(REQUIRED|OPTIONAL|INSERT|REPLACE|PATH_TO)[A-Z_ ]*"'
)


class FoundInputs:
    """Tells which of a folder's files are inputs of a WDL file."""

    def __init__(self, files: Sequence[str], listed: dict[str, list[str]], modules: Sequence[Module]) -> None:
        """`listed` has the files that Dockstore is told of, by the real path of their WDL file."""
        self._listed = listed
        self._by_name: dict[str, list[str]] = {}
        taken = {file for each in listed.values() for file in each}
        for file in files:
            if (key := _FULL_NAME.search(read_ends(file, _GLANCE_BYTES))) and os.path.abspath(file) not in taken:
                self._by_name.setdefault(key[1], []).append(os.path.abspath(file))
        self._namesakes: dict[str, list[Module]] = {}
        for module in modules:
            for name in _names(module):
                self._namesakes.setdefault(name, []).append(module)

    def sets_for(self, module: Module) -> Iterator[tuple[str, InputSet]]:
        """Yields each file's name with the values that it really gives. A file that cannot be read is passed over."""
        named = [
            file for name in _names(module) for file in self._by_name.get(name, ()) if self._fits(module, name, file)
        ]
        for file in (*self._listed.get(module.location, ()), *named):
            with suppress(InputError):
                source = read_source(file, _MOST_BYTES)
                for entries in inputs_in(source, Path(file).parent).sets[:1]:
                    filled = [each for each in entries if not _PLACEHOLDER.search(json.dumps(each.value, default=str))]
                    if filled:
                        yield source.path, InputSet(filled, exact=len(filled) == len(entries))

    def _fits(self, module: Module, name: str, file: str) -> bool:
        """Of several WDL files with one workflow's name, those whose paths are most like the file's get it."""

        def likeness(other: Module) -> int:
            shared = len(os.path.commonpath([other.location, os.path.realpath(file)]))
            return shared + Path(file).name.startswith(f"{Path(other.location).stem}.")

        return likeness(module) == max(map(likeness, self._namesakes[name]))


def _names(module: Module) -> list[str]:
    """Lists what the keys of its inputs files start with: its workflow, or if it has none, any task."""
    document = module.document
    return [document.workflow.name] if document.workflow else list(document.tasks)


def listed_for_dockstore(root: Path) -> dict[str, list[str]]:
    """Reads the test parameter files of each workflow in a repository's .dockstore.yml."""
    listed: dict[str, list[str]] = {}
    for name in DOCKSTORE_FILES:
        if "testParameterFiles" not in (text := read_ends(root / name, _MOST_BYTES)):
            continue
        import yaml

        # A file of another shape is passed over from there on.
        with suppress(yaml.YAMLError, AttributeError, KeyError, TypeError, RecursionError):
            for workflow in yaml.safe_load(text)["workflows"]:
                wdl = os.path.realpath(root / workflow["primaryDescriptorPath"].lstrip("/"))
                files = [str(root / each.lstrip("/")) for each in workflow.get("testParameterFiles") or ()]
                listed.setdefault(wdl, []).extend(filter(os.path.isfile, files))
    return listed
