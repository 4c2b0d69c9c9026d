"""Findings as GitHub Actions annotations."""

from hpcsubmit.lint.output.text import tally, unchecked_lines, unmarked
from hpcsubmit.model.finding import Finding, Verdict
from hpcsubmit.model.words import printable

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def _annotation(finding: Finding) -> str:
    place = finding.place
    # GitHub counts the last column in.
    span = {"line": place.line, "col": place.column, "endColumn": place.column + place.width - 1} if place.line else {}
    properties = {"file": printable(place.file), **span, "title": finding.rule}
    head = ",".join(f"{key}={str(value).translate(_IN_PROPERTY)}" for key, value in properties.items() if value)
    level = "notice" if finding.severity == "note" else finding.severity
    return f"::{level} {head}::{unmarked(finding).translate(_IN_MESSAGE)}"


def _logged(text: str) -> str:
    """The runner obeys `::` at the start of a line, and `##[` anywhere in it."""
    return printable(text).replace("\n", " ").replace("##[", "## [")


def write(verdict: Verdict) -> str:
    closing = [
        *(f"Not checked: {line}" for line in unchecked_lines(verdict.unchecked)),
        verdict.checked,
        tally(verdict),
    ]
    return "\n".join([*map(_annotation, verdict.findings), *map(_logged, closing)]) + "\n"
