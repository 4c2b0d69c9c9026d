"""The last resort: what an image's name suggests is in it."""

import re
from dataclasses import replace

from hpcsubmit.images.facts import ImageFacts
from hpcsubmit.images.reference import DOCKER_HUB, Reference, parse

# Docker's official images that hold no GPU software, and whether they have bash.
BASE_IMAGES = {
    **dict.fromkeys(("ubuntu", "debian", "centos", "rockylinux", "almalinux", "fedora", "amazonlinux"), True),
    **dict.fromkeys(("oraclelinux", "archlinux", "buildpack-deps", "python", "pypy", "r-base", "perl", "ruby"), True),
    **dict.fromkeys(("openjdk", "eclipse-temurin", "amazoncorretto", "node", "golang", "rust", "gcc", "bash"), True),
    **dict.fromkeys(("alpine", "busybox"), False),
}
NVIDIA_IMAGES = ((DOCKER_HUB, "nvidia/cuda"), ("nvcr.io", "nvidia/cuda"))

# Words of any other name. The first match counts; its groups are CUDA's version.
HINTS = (
    (r"no[-_]?(?:gpu|cuda)", ImageFacts(cuda=False, nvcc=False)),
    (r"rocm[.\d]*", ImageFacts(rocm=True)),
    (r"cuda[-_:]?(1\d|[7-9])\.(\d)[.\d]*", ImageFacts(cuda=True)),
    (r"(?:cuda[-_]?|cu)(1\d)(\d)?", ImageFacts(cuda=True)),
    (r"cpu(?:only)?", ImageFacts(cuda=False, nvcc=False)),
    (r"gpu|cuda|cudnn\d*", ImageFacts(cuda=True)),
)

_NVIDIA_TAG = re.compile(r"(\d+\.\d+)[.\d]*-(?:cudnn\d*-)?(base|runtime|devel)(?:-.*)?")


def from_name(image: str) -> ImageFacts:
    reference = parse(image)
    if reference and (facts := _official(reference)):
        return replace(facts, certain=True, digest=reference.digest)
    name = f"{reference.repository}:{reference.tag or ''}" if reference else image.rstrip("/").rpartition("/")[2]
    digest = reference.digest if reference else None
    for pattern, facts in HINTS:
        if match := re.search(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", name.lower()[:1000], re.A):
            version = ".".join(filter(None, match.groups())) or None
            return replace(
                facts, cuda_version=version, evidence=(f"its name says `{match[0].rstrip('.')}`",), digest=digest
            )
    return ImageFacts(digest=digest)


def _official(reference: Reference) -> ImageFacts | None:
    tag = reference.tag or ""
    if reference[:2] in NVIDIA_IMAGES:
        if not (match := _NVIDIA_TAG.fullmatch(tag)):
            return ImageFacts(cuda=True, rocm=False, bash=True, evidence=("it is NVIDIA's CUDA image",))
        evidence = (f"it is NVIDIA's CUDA {match[1]} {match[2]} image",)
        return ImageFacts(True, match[1], nvcc=match[2] == "devel", rocm=False, bash=True, evidence=evidence)
    name = reference.repository.removeprefix("library/")
    if reference.registry == DOCKER_HUB and name in BASE_IMAGES:
        # Some of the Alpine variants add bash and some do not, and a bare digest may be one of them.
        bash = BASE_IMAGES[name] and (None if "alpine" in tag or not tag else True)
        return ImageFacts(False, None, False, False, bash, evidence=(f"it is the official {name} image",))
    return None
