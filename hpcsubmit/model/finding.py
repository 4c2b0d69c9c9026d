"""What lint, preflight and diagnose report."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from hpcsubmit.model.source import Place
from hpcsubmit.model.units import parse_size

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
MOST_RELATED = 200


class Related(NamedTuple):
    """Another place that a finding points to."""

    place: Place
    message: str


class Edit(NamedTuple):
    """A change that is certainly right: the marked text of `place` becomes `text`."""

    place: Place
    text: str


@dataclass(frozen=True)
class Finding:
    """One cause of trouble, with the calls that it affects."""

    rule: str
    severity: Severity
    message: str
    place: Place = Place("")  # noqa: RUF009
    help: str = ""
    calls: tuple[str, ...] = ()
    related: tuple[Related, ...] = ()
    edit: Edit | None = None
    # The [[override]] settings that would fix it, as (key, value).
    override: tuple[tuple[str, str | int], ...] = ()
    task: str = ""
    # Set where one cause shows in many places: such findings merge, and their places become related ones.
    cause: str = ""
    quote: str = ""  # the line of a log that shows it
    is_tentative: bool = False  # it rests on a file that lint found by itself


class Unchecked(NamedTuple):
    """Something that could not be checked, and why."""

    subject: str
    reason: str
    calls: tuple[str, ...] = ()


@dataclass
class Verdict:
    """Findings, and an account of what was and was not checked."""

    findings: list[Finding] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    checked: str = ""
    strict: bool = False  # warnings fail too
    no_findings: str = "Found nothing wrong."  # the last line, if there are none

    def add(self, results: Iterable[Finding | Unchecked]) -> None:
        for result in results:
            if isinstance(result, Finding):
                self.findings.append(result)
            else:
                self.unchecked.append(result)

    def merge(self) -> None:
        """Leaves one entry per cause, the most severe findings first."""
        causes: dict[tuple[object, ...], list[Finding]] = {}
        for finding in self.findings:
            key = (finding.rule, finding.severity, finding.cause or (finding.place, finding.message))
            causes.setdefault(key, []).append(finding)
        self.findings = sorted(
            map(_merged, causes.values()),
            key=lambda finding: (SEVERITIES.index(finding.severity), finding.place, finding.rule),
        )
        gaps: dict[tuple[str, str], dict[str, None]] = {}
        for gap in self.unchecked:
            gaps.setdefault((gap.subject, gap.reason), {}).update(dict.fromkeys(gap.calls))
        self.unchecked = [Unchecked(subject, reason, tuple(calls)) for (subject, reason), calls in gaps.items()]

    @property
    def fails(self) -> bool:
        return any(f.severity == "error" or (self.strict and f.severity == "warning") for f in self.findings)


def _merged(findings: list[Finding]) -> Finding:
    """Returns the first finding, with the calls of all.

    Other messages come first among its related places, then the repeats.
    """
    first = findings[0]
    messages: dict[str, Place] = {}
    for finding in findings:
        messages.setdefault(finding.message, finding.place)
    told = set(messages.values())
    others = [Related(place, message) for message, place in messages.items() if message != first.message]
    others += [Related(place, "and here") for place in dict.fromkeys(f.place for f in findings) if place not in told]
    return replace(
        first,
        calls=tuple(dict.fromkeys(call for finding in findings for call in finding.calls)),
        related=(*first.related, *others)[:MOST_RELATED],
        override=_override_for(findings),
    )


def _override_for(findings: list[Finding]) -> tuple[tuple[str, str | int], ...]:
    """Returns the override that mends all. Calls with different needs have none in common."""
    if len({each.override for each in findings}) > 1 and len({each.calls for each in findings}) > 1:
        return ()
    return tuple(greatest_needs(findings).items())


def greatest_needs(findings: Iterable[Finding]) -> dict[str, str | int]:
    """Joins the overrides of findings. Of two amounts for a key, the larger counts."""
    settings: dict[str, str | int] = {}
    for finding in findings:
        for key, value in finding.override:
            settings[key] = max(settings.get(key, value), value, key=_amount)
    return settings


@lru_cache(maxsize=256)
def _amount(value: str | int) -> int:
    with suppress(ValueError):
        return parse_size(value)
    return 0
