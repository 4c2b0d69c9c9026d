"""What the Dockerfiles and definition files of a repository say of the images that they build."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

from hpcsubmit.images.evidence import Config, from_config
from hpcsubmit.images.facts import ImageFacts
from hpcsubmit.images.names import from_name
from hpcsubmit.images.reference import parse
from hpcsubmit.images.runtime import BuildStage, stages_of
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system.files import shown, stamp

_DOCKERFILE = lazy_re(r"(?:(.+)\.)?(?:dockerfile|containerfile)(?:[._-](.+))?", re.I)
_DEFINITION = lazy_re(r"(.+)\.def|(?:Singularity|Apptainer)(?:[._-](?!.*\.(?:md|conf|config|json|sh|txt)$)(.+))?")
# Folders whose names say nothing of an image.
_GENERIC = lazy_re(r"(docker|container|image|singularity|apptainer|recipe|env|build)(file|image)?s?|src|wdl")
# Packages that bring CUDA's libraries with them, unless their CPU build is chosen.
_BRINGS_CUDA = lazy_re(r"\bpip[\d.]* .*install\b.*(?<![\w-])(torch|tensorflow-gpu)(?![\w-])")
# After one of these the image may hold CUDA, although nothing shows it.
_MAY_BRING_CUDA = lazy_re(
    r"cuda|nvidia|gpu|torch|tensorflow|rocm|dorado|guppy|\b(pip[\d.]*|uv|poetry|pixi|conda|mamba|micromamba) "
    r"(\S+ )*?(install|create|update|sync|add)\b|setup\.py +install",
    re.I,
)


def is_recipe(name: str) -> bool:
    """Says whether a file is named like a Dockerfile or a definition file."""
    return bool(_DOCKERFILE.fullmatch(name) or _DEFINITION.fullmatch(name))


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.lower())


class Recipes:
    """The recipes under the folder `root`. One with no name of its own builds the image that `repository` names."""

    def __init__(self, paths: Sequence[str], root: str, repository: Callable[[], str]) -> None:
        self.paths = paths
        self._root = root
        self._repository = repository

    def facts(self, image: str, within: Sequence[str] = ()) -> ImageFacts | None:
        """Returns what the image's recipes agree on. `within` holds the recipes that build on this image."""
        found = [self._read(path, within) for path in self._matching(image) if path not in within]
        if not found or found[0].cuda is None or any(each.cuda != found[0].cuda for each in found):
            return None
        return found[0]

    def _names(self, path: str) -> list[str]:
        """Lists the words of a recipe's folders and its file name that may stand in its image's name."""
        *folders, file = PurePath(path).relative_to(self._root).parts
        match = _DOCKERFILE.fullmatch(file) or _DEFINITION.fullmatch(file)
        names = [_plain(name) for name in (*folders, *(match.groups() if match else ())) if name]
        return [name for name in names if not _GENERIC.fullmatch(name.replace("-", ""))]

    def _matching(self, image: str) -> list[str]:
        """Lists the recipes whose names fit the image's name and its tag best."""
        reference = parse(image)
        name = _plain(PurePath(reference.repository).name if reference else PurePath(image).stem)
        tag = f"-{_plain(reference.tag or '')}-" if reference else ""
        scores = {}
        for path in self.paths:
            names = self._names(path)
            in_tag = [each for each in names if f"-{each}-" in tag]
            if name in names:
                variants = names[names.index(name) + 1 :]
            elif name == _plain(self._repository()):
                variants = names[-1:]
            else:
                continue
            # A variant that the tag does not name is another image, unless it is only another version.
            others = [each for each in variants if each not in in_tag and each not in (name, "latest")]
            if all(re.fullmatch(r"v?[\d-]+", each) for each in others):
                scores[path] = len(in_tag), -len(others)
        return [path for path, score in scores.items() if score == max(scores.values())]

    def _read(self, path: str, within: Sequence[str]) -> ImageFacts:
        """Works out a recipe's stages in order. The last is the image."""
        stamp(path)  # so that a cached result is known to depend on this file
        built: dict[str, ImageFacts] = {}
        facts = ImageFacts()
        for name, stage in stages_of(path, is_docker=bool(_DOCKERFILE.fullmatch(PurePath(path).name))).items():
            image = f"docker://{stage.base}"
            base = built.get(stage.base) or from_name(image)
            if base.cuda is None:
                base = self.facts(image, [*within, path]) or base
            facts = _after_steps(base, stage)
            # spython merges a stage that has no name into the one before it.
            is_from_plain_stages = built and all(each.cuda is False for each in built.values())
            if facts.cuda is False and stage.copies and not is_from_plain_stages:
                facts = ImageFacts()
            built[name] = facts
        evidence = tuple(f"{shown(path)} {phrase}" for phrase in facts.evidence[:1])
        return replace(facts, source="recipe", evidence=evidence, certain=False, digest=None)


def _after_steps(base: ImageFacts, stage: BuildStage) -> ImageFacts:
    """Works out a stage from the image that it starts from. The steps may add a compiler, so that is never absent."""
    installed = from_config(Config(history=tuple(stage.steps.splitlines())))
    starts = f"starts from {stage.base.partition('@')[0]}"
    if base.cuda or base.rocm:
        nvcc = base.nvcc or installed.nvcc
        return ImageFacts(base.cuda, base.cuda_version, nvcc, base.rocm, evidence=(starts,))
    if installed.cuda:
        return replace(installed, evidence=(installed.evidence[0].removeprefix("its build "),))
    if (package := _BRINGS_CUDA.search(stage.steps)) and "cpu" not in stage.steps:
        return ImageFacts(cuda=True, evidence=(f"installs {package[1]}, which brings CUDA's libraries",))
    if base.cuda is False and not _MAY_BRING_CUDA.search(stage.steps):
        return ImageFacts(cuda=False, nvcc=False, evidence=(f"{starts}, and installs none",))
    return ImageFacts()
