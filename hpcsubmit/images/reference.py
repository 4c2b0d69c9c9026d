"""What an image's name says about which image it is."""

import os
import re
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re

DOCKER_HUB = "docker.io"

_HUB_ALIASES = ("index.docker.io", "registry-1.docker.io", "registry.hub.docker.com")
_SCHEME = lazy_re(r"[a-z][a-z0-9+.-]*://|(?:docker|oci)-(?:archive|daemon):", re.A)
_HOST = lazy_re(r"(?:[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(?::[0-9]{1,5})?")
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_NAME = lazy_re(
    rf"({_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@(sha256:[0-9a-f]{{64}}|sha512:[0-9a-f]{{128}}))?", re.A
)
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})"
_LOOPBACK = lazy_re(rf"(?:localhost|127(?:\.{_OCTET}){{3}}|\[::1\])(?::[0-9]+)?", re.I)


class Reference(NamedTuple):
    """A Docker reference with its defaults filled in. It has a tag, a digest or both."""

    registry: str
    repository: str
    tag: str | None
    digest: str | None

    def __str__(self) -> str:
        tag, digest = f":{self.tag}" if self.tag else "", f"@{self.digest}" if self.digest else ""
        return f"docker://{self.registry}/{self.repository}{tag}{digest}"


def is_path(image: str) -> bool:
    return not _SCHEME.match(image)


def parse(image: str) -> Reference | None:
    """Parses a docker:// reference. The result is None for anything but a well-formed one."""
    if not image.startswith("docker://") or len(image) > 1000:
        return None
    name = image.removeprefix("docker://")
    first, slash, rest = name.partition("/")
    registry = DOCKER_HUB
    if slash and (first == "localhost" or "." in first or ":" in first):
        registry, name = DOCKER_HUB if first.lower() in _HUB_ALIASES else first.lower(), rest
    if not (match := _NAME.fullmatch(name)) or not _HOST.fullmatch(registry):
        return None
    repository, tag, digest = match.groups()
    if registry == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    return Reference(registry, repository, tag or (None if digest else "latest"), digest)


def canonical(image: str) -> str:
    """Returns one spelling for each image. Beside a digest, a tag is only a comment."""
    if reference := parse(image):
        return str(reference._replace(tag=None) if reference.digest else reference)
    return os.path.normpath(image) if is_path(image) else image


def short_name(image: str) -> str:
    """Returns enough of an image's name to tell it from a workflow's other images."""
    if not (reference := parse(image)):
        return image.rstrip("/").rpartition("/")[2] or image
    version = f":{reference.tag}" if reference.tag else f"@{(reference.digest or '')[:19]}"
    return reference.repository.removeprefix("library/") + version


def same_image(a: str, b: str) -> bool | None:
    """Says whether two names mean one image, or returns None when they cannot tell."""
    if canonical(a) == canonical(b):
        return True
    one, other = parse(a), parse(b)
    if not one or not other:
        return None
    if one.digest and other.digest:
        return one.digest == other.digest
    # A mirror may put folders of its own in front of the repository.
    short, long = sorted(("/" + side.repository.removeprefix("library/") for side in (one, other)), key=len)
    related = one.repository == other.repository or (one.registry != other.registry and long.endswith(short))
    if not related or (one.tag and other.tag and one.tag != other.tag):
        return False
    return None


def is_loopback_host(host: str) -> bool:
    return bool(_LOOPBACK.fullmatch(host))


def is_loopback(image: str) -> bool:
    """Says whether the image's registry is on this machine: the only kind that is spoken to in plain HTTP."""
    scheme, _, rest = image.partition("://")
    host, slash, _ = rest.partition("/")
    return scheme in ("docker", "oras") and bool(slash) and is_loopback_host(host)
