"""What a searched folder holds and does not use. No job comes of it, so its warnings are notes."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from hpcsubmit.model.finding import Finding, Unchecked
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.wdl.loader import Module

_SET_ASIDE = lazy_re(r"(^|/)_?(archive[ds]?|deprecated|obsolete|backups?|old)/|\.(bak|old|backup)\.wdl$", re.I)
_OF_A_GPU = lazy_re("gpu|cuda|accelerator|gres", re.I)


class Unused:
    """`modules` has the files that were read, with True for each that the user named. `folders` were searched."""

    def __init__(self, modules: Mapping[Module, bool], folders: Iterable[str]) -> None:
        self._folders = [os.path.realpath(folder) for folder in folders]
        in_use = [module for module, is_named in modules.items() if is_named or not self._is_set_aside(module)]
        reached = {each for module in in_use for each in module.closure}
        self._files = {module.source.path for module in modules if in_use and module not in reached}

        # A file of tasks that nothing imports is a library for others.
        imported = {each for module in reached for each in module.imports.values()}
        called = {id(callee) for module in reached for _, _, callee in module.callees}
        self._tasks = {
            (module.source.path, task.name)
            for module, is_named in modules.items()
            if not is_named and (module.document.workflow or module in imported)
            for task in module.document.tasks.values()
            if id(task) not in called
        }

    def _is_set_aside(self, module: Module) -> bool:
        """Says whether its name, or that of a folder below the searched one, marks it as an archive or a backup."""
        return all(_SET_ASIDE.search(os.path.relpath(module.location, folder)) for folder in self._folders)

    def _reason(self, finding: Finding) -> str:
        """Says why a finding is only a note. One about a GPU never is."""
        if finding.severity != "warning" or _OF_A_GPU.search(f"{finding.rule} {finding.message}"):
            return ""
        if finding.place.file in self._files:
            return "in a file that is set aside"
        return "in a task that nothing here calls" if (finding.place.file, finding.task) in self._tasks else ""

    def quieted(self, results: Iterable[Finding | Unchecked]) -> Iterator[Finding | Unchecked]:
        for each in results:
            if isinstance(each, Finding) and (reason := self._reason(each)):
                yield replace(each, severity="note", message=f"{reason}, {each.message}", override=())
            else:
                yield each
