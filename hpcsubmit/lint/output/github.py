"""Findings as GitHub Actions annotations."""

from hpcsubmit.lint.output.text import tally
from hpcsubmit.model.finding import Finding, Verdict
from hpcsubmit.model.words import listing

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def _annotation(finding: Finding) -> str:
    place = finding.place
    properties = {"file": place.file, "line": place.line, "col": place.column, "endColumn": place.column + place.width}
    properties["title"] = finding.rule
    head = ",".join(f"{key}={str(value).translate(_IN_PROPERTY)}" for key, value in properties.items() if value)
    lines = [
        finding.message,
        finding.calls and f"calls: {listing(finding.calls)}",
        finding.help and f"help: {finding.help}",
    ]
    level = "notice" if finding.severity == "note" else finding.severity
    return f"::{level} {head}::" + "\n".join(str(line) for line in lines if line).translate(_IN_MESSAGE)


def write(verdict: Verdict) -> str:
    closing = f"{verdict.checked} {tally(verdict)} Not checked: {len(verdict.unchecked)}.".translate(_IN_MESSAGE)
    return "\n".join([*map(_annotation, verdict.findings), closing]) + "\n"
