"""Facts from a registry: the manifest and the config, never a layer. Import it on use: requests is slow to load."""

import hashlib
import queue
import threading
import time
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import requests

from hpcsubmit.images.architecture import this_machine
from hpcsubmit.images.evidence import config_of, from_config
from hpcsubmit.images.facts import ImageFacts, Unreadable
from hpcsubmit.images.reference import Reference
from hpcsubmit.images.transport import Connection, Unreachable, json_table
from hpcsubmit.model.regexes import lazy_re

SECONDS = 6.0

_MANIFEST_TYPES = ", ".join(
    f"application/vnd.{name}+json"
    for name in (
        "oci.image.index.v1",
        "oci.image.manifest.v1",
        "docker.distribution.manifest.list.v2",
        "docker.distribution.manifest.v2",
    )
)
_NOT_LINUX = "has no Linux image under that name"
_DIGEST = lazy_re(r"(sha256|sha512):([0-9a-f]{64,128})")
# The first that fits. The library's own messages are long, and may quote an address with a signature in it.
_FAILURES = (
    (requests.exceptions.SSLError, "failed the TLS handshake or the certificate check"),
    (requests.exceptions.ProxyError, "cannot be reached through the proxy"),
    (requests.Timeout, "gave no answer in time"),
    (requests.ConnectionError, "cannot be reached"),
)


class RegistryImage(NamedTuple):
    """An image in its registry."""

    facts: ImageFacts
    architectures: tuple[str, ...]


def read_registry(reference: Reference) -> RegistryImage:
    deadline = time.monotonic() + SECONDS
    outcome: queue.SimpleQueue[RegistryImage | Exception] = queue.SimpleQueue()

    def work() -> None:
        try:
            with closing(Connection(reference, deadline)) as connection:
                outcome.put(_read(connection, reference))
        except Exception as error:
            outcome.put(error)

    # A socket's time-out covers neither a name look-up nor a server that drips bytes: keep the limit from outside.
    threading.Thread(target=work, daemon=True).start()
    try:
        result = outcome.get(timeout=SECONDS)
    except queue.Empty:
        result = requests.Timeout()
    if isinstance(result, RegistryImage):
        return result
    for kind, phrase in _FAILURES:
        if isinstance(result, kind):
            raise Unreachable(f"{reference.registry} {phrase}")
    if isinstance(result, Unreadable):
        raise type(result)(f"{reference.registry} {result}", result.refusal) from result
    raise Unreadable(f"{reference.registry} sent a malformed answer") from result


def _read(connection: Connection, reference: Reference) -> RegistryImage:
    if reference.digest:
        body = _get_exactly(connection, "manifests", reference.digest)
    else:
        body = connection.get(f"manifests/{reference.tag}", _MANIFEST_TYPES)
    digest = reference.digest or f"sha256:{hashlib.sha256(body).hexdigest()}"
    manifest, listed = json_table(body), dict[str, str]()
    for _ in range(3):  # an index may list indexes
        if "manifests" in manifest:
            listed = _linux_images(manifest["manifests"])
            chosen = listed.get(this_machine()) or listed.get("amd64") or next(iter(listed.values()))
            manifest = json_table(_get_exactly(connection, "manifests", chosen))
    if manifest.get("schemaVersion") == 1:
        raise Unreadable("has only a schema 1 manifest for it, which Apptainer 1.4.5 and later cannot pull", "format")
    image = json_table(_get_exactly(connection, "blobs", manifest["config"]["digest"]))
    if (image.get("os") or "linux") not in ("linux", "unknown"):
        raise Unreadable(_NOT_LINUX, "absent")
    facts = replace(from_config(config_of(image.get("config"), image.get("history"))), digest=digest)
    names = list(listed) if listed and all(listed) else [image.get("architecture")]
    return RegistryImage(facts, tuple(name for name in names if name and isinstance(name, str) and name != "unknown"))


def _get_exactly(connection: Connection, kind: str, digest: str) -> bytes:
    if not (match := _DIGEST.fullmatch(digest)):
        raise Unreadable("sent a malformed digest")
    body = connection.get(f"{kind}/{digest}", f"{_MANIFEST_TYPES}, */*;q=0.1")
    if hashlib.new(match[1], body).hexdigest() != match[2]:
        raise Unreadable("sent content that does not match its digest")
    return body


def _linux_images(entries: list[dict[str, Any]]) -> dict[str, str]:
    """Returns the first digest for each architecture. An attestation's system is "unknown"."""
    images: dict[str, str] = {}
    for entry in entries:
        if (target := entry.get("platform") or {}).get("os", "linux") == "linux":
            images.setdefault(target.get("architecture") or "", str(entry["digest"]))
    if not images:
        raise Unreadable(_NOT_LINUX, "absent")
    return images
