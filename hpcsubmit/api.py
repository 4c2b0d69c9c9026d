"""`lint` and `render` for Python callers."""

import os
from collections.abc import Iterable, Mapping

from hpcsubmit.jobs.job import Selection
from hpcsubmit.jobs.single import only_job, render_job
from hpcsubmit.lint.run import Lint
from hpcsubmit.model.finding import Finding

PathLike = str | os.PathLike[str]


def lint_paths(
    paths: Iterable[PathLike],
    *,
    site: PathLike | None = None,
    inputs: PathLike | None = None,
    engine: str | None = None,
    engine_config: PathLike | None = None,
) -> list[Finding]:
    """The findings of `hpcsubmit lint`. Raises HpcsubmitError where the command would exit with 2."""
    names, sites = [os.fspath(path) for path in paths], [os.fspath(site)] if site else []
    lint = Lint(names, inputs=_text(inputs), sites=sites, engine=engine, engine_config=_text(engine_config))
    return lint.run().findings


def render_script(
    file: PathLike,
    values: Mapping[str, str] | None = None,
    *,
    call: str | None = None,
    site: PathLike | None = None,
    scheduler: str | None = None,
    inputs: PathLike | None = None,
) -> str:
    """The script of `hpcsubmit render`, with `values` for NAME=VALUE. Raises HpcsubmitError."""
    assignments = [f"{name}={value}" for name, value in (values or {}).items()]
    selection = Selection(os.fspath(file), assignments, _text(inputs), call, _text(site), scheduler)
    return render_job(only_job(selection, selection.analyse())).script


def _text(path: PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)
