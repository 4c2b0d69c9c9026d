"""`images`: the images that were named, and those of WDL files, with what is in them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from hpcsubmit.engines.choice import choose_engine
from hpcsubmit.images.catalog import Catalog
from hpcsubmit.images.facts import ImageFacts
from hpcsubmit.images.reference import is_path
from hpcsubmit.images.store import pull
from hpcsubmit.jobs.job import Job
from hpcsubmit.jobs.selection import InputFiles, InputSet, catalog_for, loader_for
from hpcsubmit.lint.discovery import is_excluded, wdl_files
from hpcsubmit.lint.subject import CallSubject
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.model.source import Place
from hpcsubmit.model.words import count, listing
from hpcsubmit.request.parsers import image_reference
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.cache import Cache
from hpcsubmit.system.files import shown
from hpcsubmit.system.terminal import progress, say, table
from hpcsubmit.wdl.analysis import Analysis, Options
from hpcsubmit.wdl.inputs import is_assignment
from hpcsubmit.wdl.loader import Module

Found = dict[str, ImageFacts]


@dataclass
class Inventory:
    """The images that a command line names, directly or through WDL files, with the calls that use each."""

    words: Sequence[str]
    inputs: str | None = None
    site: str | None = None
    config: str | None = None
    online: bool = False

    def __post_init__(self) -> None:
        self._assignments = [word for word in self.words if is_assignment(word)]
        words = [word for word in self.words if word not in self._assignments] or ["."]
        paths = [word for word in words if _holds_wdl(word)]
        folders = [os.path.abspath(path if os.path.isdir(path) else os.path.dirname(path)) for path in paths]
        folder = Path(os.path.commonpath(folders or [os.getcwd()]))
        self.setup = Setup.load(folder, self.config, self.site)
        self.catalog = catalog_for(self.setup, folder, self.online)
        self.calls: dict[str, dict[str, None]] = {_image(word): {} for word in words if word not in paths}
        # For each image, the catalogs of the files that name it.
        self._catalogs: dict[str, dict[Catalog, None]] = {image: {self.catalog: None} for image in self.calls}
        self._gather(list(self._modules(paths)))

    def inspect(self) -> Found:
        return {image: next(iter(self._catalogs[image])).facts(image) for image in self._each("reading")}

    def lock(self) -> Found:
        return self._recorded({image: self._record(image) for image in self._each("reading")})

    def pull(self) -> Found:
        found = {}
        for image in self._each("pulling", log=True):
            try:
                pull(image, self.setup.site)
                found[image] = self._record(image)
            except HpcsubmitError as error:
                if isinstance(error, InputError):
                    raise
                found[image] = replace(ImageFacts(), problem="; ".join(filter(None, (error.message, error.help))))
        return self._recorded(found)

    def data(self, found: Found) -> list[dict[str, Any]]:
        return [
            {"image": image, **asdict(facts), "problem": facts.problem or None, "calls": list(self.calls[image])}
            for image, facts in found.items()
        ]

    def _record(self, image: str) -> ImageFacts:
        recorded = [catalog.record(image) for catalog in self._catalogs[image]]
        return recorded[0]

    def _recorded(self, found: Found) -> Found:
        read = (image for image, facts in found.items() if facts.source != "name")
        for path, number in Counter(each.lock_path for image in read for each in self._catalogs[image]).items():
            if path:
                say(f"{shown(path)} records {count(number, 'image')}")
        return found

    def _each(self, verb: str, log: bool = False) -> Iterator[str]:
        with progress(log=log) as update:
            for done, image in enumerate(sorted(self.calls)):
                update(f"{verb} {name_of(image)}", done, len(self.calls))
                yield image

    def _modules(self, paths: Sequence[str]) -> Iterator[Module]:
        """A file that was named must be readable. One in a folder need not."""
        loader, project = loader_for(self.setup.project, Cache(), self.online), self.setup.project
        for path in paths:
            if not os.path.isdir(path):
                yield loader.load(path)
                continue
            if not (files := list(wdl_files(path))):
                raise InputError("holds no WDL file", Place(path), "name a WDL file, a folder of them, or an image")
            for file in files:
                try:
                    if not is_excluded(file, project.resolve("."), project.file.lint.exclude):
                        yield loader.load(file)
                except InputError as error:
                    say(str(error), "warning")

    def _gather(self, modules: Sequence[Module]) -> None:
        """Returns every image that some inputs could reach, as hpcsubmit and as the project's
        engine would choose it.
        """
        setup, project = self.setup, self.setup.project
        if (self._assignments or self.inputs) and len(modules) != 1:
            raise InputError("--inputs and NAME=VALUE need exactly one WDL file")
        inputs = InputFiles(project, self.inputs, self._assignments)
        engine, unknown = choose_engine(setup, None, None, Cache()).engine, []
        called = {id(callee) for module in modules for _, _, callee in module.callees}
        for module in modules:
            catalog = self.catalog.for_file(module.source.path)
            for entries, exact, _ in inputs.sets_for(module) or [InputSet()]:
                analysis = Analysis(module, Options(setup.keys, entries, exact))
                # A task that another file calls gets its image from there.
                analysis.roots = [root for root in analysis.roots if not root.command or id(root) not in called]
                for job in (Job(call, setup) for call in analysis.calls):
                    sent = CallSubject(job, catalog, engine).image if engine else None
                    for image in filter(None, (job.request.container.value, sent)):
                        self.calls.setdefault(str(image), {})[job.name] = None
                        self._catalogs.setdefault(str(image), {})[catalog] = None
                    if job.request.container.unknown:
                        unknown.append(job.name)
            for gap in module.gaps:
                say(str(gap.error), "warning")
        if unknown:
            say(f"the image of {listing(unknown, 3)} is not known; give the inputs with -i or NAME=VALUE", "warning")
        elif not self.calls:
            say("no call names an image", "note")


def as_text(found: Found) -> str:
    """A fact that is only a hint from the name has a question mark."""

    def cell(facts: ImageFacts, fact: bool | None, yes: str | None = None) -> str:
        if fact is None:
            return "unknown"
        answer = (yes or "yes") if fact else "no"
        return answer if facts.certain else f"{answer}?"

    rows = [
        (
            name_of(image),
            cell(facts, facts.cuda, facts.cuda_version),
            *(cell(facts, fact) for fact in (facts.nvcc, facts.rocm, facts.bash)),
            facts.source,
            "; ".join(facts.evidence[:2]),
        )
        for image, facts in found.items()
    ]
    return table(["image", "CUDA", "nvcc", "ROCm", "bash", "from", "evidence"], rows) + "\n" if rows else ""


def name_of(image: str) -> str:
    return shown(image) if is_path(image) else image


def _holds_wdl(word: str) -> bool:
    """A folder may also be an image's sandbox."""
    if os.path.isdir(word):
        return not any(os.path.lexists(Path(word, mark)) for mark in (".singularity.d", "bin/sh"))
    return word.lower().endswith(".wdl")


def _image(word: str) -> str:
    image = word if os.path.exists(word) else image_reference(word).removeprefix("file://")
    return os.path.abspath(image) if is_path(image) else image
