"""Which findings count: rule selection, severities, ignore comments and the baseline."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from hpcsubmit.lint.baseline import BASELINE_FILE, Baseline
from hpcsubmit.lint.checker import Result
from hpcsubmit.lint.rules import rules
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.finding import Finding
from hpcsubmit.model.source import Place
from hpcsubmit.model.words import suggestion
from hpcsubmit.request.project import Project
from hpcsubmit.system.files import read_source, shown

_COMMENT = re.compile(r"#\s*hpcsubmit:\s*ignore(-file)?\[([^\]]*)\]")
_DEFINITION = re.compile(r"\s*(task|workflow)\s+\w+\s*(\{|#|$)")


class Policy:
    def __init__(self, project: Project, baseline: str | None = None, write_baseline: bool = False) -> None:
        self.settings = settings = project.file.lint
        for name in (*settings.select, *settings.ignore, *settings.severity):
            if name not in rules():
                raise project.error(f"there is no rule `{name}`", name, help=suggestion(name, rules()))
        path = Path(baseline) if baseline else project.resolve(settings.baseline or BASELINE_FILE)
        self._baseline = Baseline(path)
        self._write = write_baseline
        self._read = not write_baseline and bool(baseline or settings.baseline or path.is_file())
        self._lines = cache(_lines_with_comments)
        self.summary = ""

    def apply(self, results: Iterable[Result]) -> list[Result]:
        settings, others, findings, ignored = self.settings, list[Result](), [], set()
        for result in results:
            if not isinstance(result, Finding):
                others.append(result)
            elif result.rule in settings.ignore or (settings.select and result.rule not in settings.select):
                continue
            elif self._is_ignored(result):
                ignored.add((result.rule, result.place))
            else:
                findings.append(
                    replace(result, severity=level) if (level := settings.severity.get(result.rule)) else result
                )
        self.summary = f" Comments silenced {len(ignored)}." if ignored else ""
        if self._write:
            self._baseline.write(findings)
        if self._write or self._read:
            findings, known = self._baseline.new_among(findings)
            self.summary += f" {known} in the baseline, {shown(self._baseline.path)}."
        return [*findings, *others]

    def _is_ignored(self, finding: Finding) -> bool:
        places = (finding.place, *(related.place for related in finding.related))
        return any(finding.rule in self._ignored_at(place) for place in places)

    def _ignored_at(self, place: Place) -> list[str]:
        """A comment counts on its own line, on the next, and for a whole task or workflow when on or above its name."""
        lines = self._lines(place.file)
        if not lines:
            return []
        here = min(max(place.line, 1), len(lines)) - 1
        header = next((index for index in range(here, -1, -1) if _DEFINITION.match(lines[index])), here)
        near = {here, header} | {index - 1 for index in (here, header) if lines[index - 1].lstrip().startswith("#")}
        return [
            name.strip()
            for index, line in enumerate(lines)
            if "hpcsubmit:" in line
            for whole_file, names in _COMMENT.findall(line)
            if whole_file or index in near
            for name in names.split(",")
        ]


def _lines_with_comments(file: str) -> list[str]:
    with suppress(InputError):
        if Path(file).is_file() and "hpcsubmit:" in (text := read_source(file).text):
            return text.split("\n")
    return []
