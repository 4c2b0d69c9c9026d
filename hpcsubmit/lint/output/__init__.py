"""A verdict as text. Each format is a module with `write(verdict) -> str`."""

from importlib import import_module

from hpcsubmit.model.finding import Verdict


def write(verdict: Verdict, format: str) -> str:
    text: str = import_module(f"{__name__}.{format}").write(verdict)
    return text
