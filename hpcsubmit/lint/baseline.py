"""The findings that a pipeline had when it adopted lint. They are keyed by text, so lines may move."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcsubmit.model.finding import Finding
from hpcsubmit.system.files import read_source, write_atomically
from hpcsubmit.system.settings import Format, Section, validate
from hpcsubmit.wdl.inputs import parse_json

BASELINE_FILE = "hpcsubmit-baseline.json"


class _Known(Section):
    file: str
    task: str
    rule: str
    text: str


class _File(Section):
    format: Format
    findings: tuple[_Known, ...]


@dataclass
class Baseline:
    path: Path

    def _key(self, finding: Finding) -> tuple[str, str, str, str]:
        place = finding.place
        file = os.path.relpath(place.file, self.path.parent) if os.path.exists(place.file) else place.file
        return file, finding.task, finding.rule, " ".join(place.text.split())

    def write(self, findings: Sequence[Finding]) -> None:
        keys = sorted({self._key(finding) for finding in findings if finding.severity != "note"})
        entries = [dict(zip(_Known.model_fields, key, strict=True)) for key in keys]
        write_atomically(self.path, json.dumps({"format": 1, "findings": entries}, indent=2) + "\n")

    def new_among(self, findings: Sequence[Finding]) -> tuple[list[Finding], int]:
        """The findings that are not in the file, and how many of its entries were met."""
        source = read_source(self.path)
        known = {(k.file, k.task, k.rule, k.text) for k in validate(_File, parse_json(source), source).findings}
        keys = [self._key(finding) for finding in findings]
        return [finding for finding, key in zip(findings, keys, strict=True) if key not in known], len(
            known & set(keys)
        )
