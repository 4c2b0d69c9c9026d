"""The checksums that servers send with a file."""

from __future__ import annotations

import base64
import hashlib
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re

# The bytes of each digest. Of several that a server gives, the first here is taken, since it costs the least.
_LENGTHS = {"crc32c": 4, "crc32": 4, "sha256": 32, "sha1": 20, "md5": 16, "sha512": 64}
_LISTS = ("x-goog-hash", "repr-digest", "digest")
_SINGLE = lazy_re(r"(?:content|x-ms-blob-content|x-amz-checksum|x-checksum)-(\w+)")


class Checksum(NamedTuple):
    """A digest of a whole file."""

    algorithm: str
    value: bytes
    is_certain: bool = True  # an ETag that only looks like an MD5 is not


class Hasher:
    """Computes one kind of checksum, block by block."""

    def __init__(self, algorithm: str) -> None:
        self._algorithm, self._crc = algorithm, 0
        self._hash = None if algorithm.startswith("crc") else hashlib.new(algorithm, usedforsecurity=False)

    def update(self, block: bytes) -> None:
        if self._hash:
            self._hash.update(block)
        elif self._algorithm == "crc32":
            self._crc = zlib.crc32(block, self._crc)
        else:
            import google_crc32c

            self._crc = google_crc32c.extend(self._crc, block)

    def digest(self) -> bytes:
        return self._hash.digest() if self._hash else self._crc.to_bytes(4)


def checksum_in(headers: Mapping[str, str]) -> Checksum | None:
    """Finds a checksum among the headers of a whole file, whose names are in lower case."""
    if headers.get("x-goog-stored-content-encoding", "identity") != headers.get("content-encoding", "identity"):
        return None  # Google unpacks such an object on the way, and its checksums are of the packed one
    stated = {name: value for name, text in _stated(headers) if (value := _decoded(name, text))}
    if best := next((name for name in _LENGTHS if name in stated), None):
        return Checksum(best, stated[best])
    is_encrypted = "kms" in headers.get("x-amz-server-side-encryption", "")
    return md5_in_etag(headers.get("etag", ""), True) if "x-amz-request-id" in headers and not is_encrypted else None


def md5_in_etag(etag: str, is_certain: bool) -> Checksum | None:
    """A bucket's ETag is the MD5 of an object that was uploaded in one piece, unless it has a key of its own."""
    found = re.fullmatch(r'"?([0-9a-f]{32})"?', etag)
    return Checksum("md5", bytes.fromhex(found[1]), is_certain) if found else None


def _stated(headers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for header, text in headers.items():
        if header in _LISTS:
            for name, _, value in (item.strip().partition("=") for item in text.split(",")):
                yield name.lower().replace("-", ""), value.strip(":")
        elif (found := _SINGLE.fullmatch(header)) and headers.get("x-amz-checksum-type") != "COMPOSITE":
            yield found[1], text


def _decoded(algorithm: str, text: str) -> bytes | None:
    if length := _LENGTHS.get(algorithm):
        for decode in (bytes.fromhex, lambda text: base64.b64decode(text, validate=True)):
            with suppress(ValueError):
                if len(value := decode(text)) == length:
                    return value
    return None
