"""A call with its request and its place on the site: what show, render, lint, preflight and plan all read."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hpcsubmit.images.catalog import Catalog
from hpcsubmit.images.lock import LOCK_FILE
from hpcsubmit.images.reference import is_path
from hpcsubmit.model.errors import HpcsubmitError
from hpcsubmit.model.request import Placement, Request
from hpcsubmit.model.units import MIB
from hpcsubmit.request.reading import Layer
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.cache import Cache
from hpcsubmit.system.files import find_upwards
from hpcsubmit.wdl.analysis import Analysis, Options
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.disk import locate
from hpcsubmit.wdl.inputs import is_for, read_assignments, read_inputs
from hpcsubmit.wdl.loader import Loader


class Job:
    def __init__(self, call: Call, setup: Setup, engine_defaults: Layer | None = None) -> None:
        self.call = call
        self._engine_defaults = engine_defaults or {}
        self.setup = setup
        self.name = call.name
        call.granted = self._granted

    @cached_property
    def request(self) -> Request:
        layers = [*self.call.stated, self._engine_defaults]
        return self.with_located_image(self.setup.request(self.name, layers, self.call.from_command_line))

    def under_engine(self, defaults: Layer) -> Job:
        """The job that hpcsubmit writes for an engine with these default attributes."""
        return Job(self.call, self.setup, defaults) if defaults else self

    def with_located_image(self, request: Request) -> Request:
        image = request.container.value
        if image and is_path(image) and not image.startswith("/"):
            path = locate(os.path.expanduser(image), Path(self.call.module.location).parent)
            return replace(request, container=replace(request.container, value=str(path)))
        return request

    @cached_property
    def placement(self) -> Placement:
        """Raises HpcsubmitError if the request is invalid or the site cannot take it."""
        return self.setup.place(self.request, self.name)

    def _granted(self) -> dict[str, Any]:
        """`task.cpu` and its kin, in WDL's units."""
        image = self.request.container
        granted: dict[str, Any] = {} if image.unknown else {"container": image.value}
        with suppress(HpcsubmitError):
            if self.placement.cpu:
                granted["cpu"] = float(self.placement.cpu)
            if self.placement.memory_mib:
                granted["memory"] = self.placement.memory_mib * MIB
        return granted


def catalog_for(setup: Setup, folder: Path, online: bool = False) -> Catalog:
    """The lock file is the nearest at or above `folder`; a new one goes beside the project file, else into `folder`."""
    beside = setup.project.path.parent if setup.project.path else Path(os.path.abspath(folder))
    return Catalog(setup.site, find_upwards(folder, LOCK_FILE) or beside / LOCK_FILE, online)


@dataclass(frozen=True)
class Selection:
    """The options that commands share: a WDL file, its inputs, and the site."""

    file: str
    assignments: Sequence[str] = ()
    inputs: str | None = None
    call: str | None = None
    site: str | None = None
    scheduler: str | None = None
    config: str | None = None
    assumed_size: int | None = None
    online: bool = False
    cache: bool = True

    @cached_property
    def setup(self) -> Setup:
        return Setup.load(Path(self.file).parent, self.config, self.site, self.scheduler)

    def analyse(self, exact: bool = False) -> Analysis:
        """`exact`: the inputs are complete, as they are when an inputs file is given."""
        module = Loader(Cache(self.cache), self.online).load(self.file)
        project = self.setup.project
        if self.inputs:
            entries, found = read_inputs(self.inputs), True
        else:
            of_project = [read_inputs(project.resolve(name)) for name in project.file.inputs]
            entries = next((each for each in of_project if is_for(each, module)), [])
            found = bool(entries)
        entries = [*entries, *read_assignments(self.assignments, project.dialect.keys)]
        options = Options(self.setup.keys, entries, exact or found, self.assumed_size or project.assumed_size)
        return Analysis(module, options, self.call)

    def arguments(self) -> list[str]:
        """The same selection as a command line."""
        valued = {"--inputs": self.inputs, "--site": self.site, "--scheduler": self.scheduler, "--config": self.config}
        valued["--assume-size"] = f"{self.assumed_size}B" if self.assumed_size else None
        flags = [f"{name}={value}" for name, value in valued.items() if value]
        return [os.path.abspath(self.file), *self.assignments, *flags, *["--online"] * self.online]

    def jobs(self, analysis: Analysis) -> list[Job]:
        return [Job(call, self.setup) for call in analysis.calls]
