"""Bringing one file onto the disk, whole and checked, or not at all."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from hpcsubmit.fetch.answers import BLOCK_BYTES, Download, FetchError, PassingError, RemoteFile
from hpcsubmit.fetch.checksums import Hasher
from hpcsubmit.fetch.servers import Servers
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system.cache import digest

_PAGE = lazy_re(rb"\s*<(!doctype html|html)", re.I)
_MAY_BE_A_PAGE = lazy_re(r"\.(x?html?|php|aspx?|jsp|j2|jinja2?|tmpl|template)$", re.I)


@dataclass
class Transfer:
    """One file on its way into a folder of unfinished files.

    That file is named for the version, and is written by position. So a later command goes on where this one has
    stopped, and two that write it at once write the same bytes.
    """

    servers: Servers
    url: str
    folder_for: Callable[[RemoteFile], str]
    received: int = 0
    size: int | None = None
    _doubted: bytes = b""  # the digest of the last try, if it was not the server's

    def run(self) -> tuple[RemoteFile, str]:
        """Gives what the server says of the file, and where it now is. Raises FetchError or OSError."""
        return self.servers.patiently(self.url, self._attempt, lambda: self.received)

    def _attempt(self) -> tuple[RemoteFile, str]:
        with closing(self.servers.open(self.url)) as download:
            file, self.size = download.file, download.file.size
            can_resume = bool(file.version and file.size and not file.version.startswith("W/"))
            name = digest(os.getuid(), self.url, file.version, file.size) if can_resume else os.urandom(16).hex()
            path = f"{self.folder_for(file)}/{name}"
            try:
                if os.path.exists(path) and 0 < (had := os.path.getsize(path)) < (file.size or 0):
                    download.close()
                    self._resume(file, path, had)
                else:
                    self._receive(file, download, path)
            except BaseException:
                if not can_resume:
                    self.received = 0
                    _remove(path)
                raise
        return file, path

    def _resume(self, file: RemoteFile, path: str, had: int) -> None:
        with closing(self.servers.open(self.url, had, file.version)) as rest:
            if (rest.file.version, rest.file.size) != (file.version, file.size) or rest.start > had:
                _remove(path)
                raise PassingError("changed while it was being fetched")
            self._receive(file, rest, path)

    def _receive(self, file: RemoteFile, download: Download, path: str) -> None:
        hasher = Hasher(file.checksum.algorithm) if file.checksum else None
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600 if file.is_private else 0o666), "r+b") as target:
            while hasher and (block := target.read(min(BLOCK_BYTES, download.start - target.tell()))):
                hasher.update(block)
            self.received = target.seek(download.start)
            for block in download.blocks:
                if not self.received and file.is_page:
                    self._refuse_a_page(block, path)
                self.received += target.write(block)
                if hasher:
                    hasher.update(block)
        if file.size is not None and self.received != file.size:
            raise PassingError(f"gave {self.received:,} of its {file.size:,} bytes")
        if hasher and file.checksum and (found := hasher.digest()) != file.checksum.value:
            is_repeated, self._doubted = found == self._doubted, found
            if file.checksum.is_certain or not is_repeated:
                _remove(path)
                raise PassingError(f"does not have the {file.checksum.algorithm} that its server gives")

    def _refuse_a_page(self, start: bytes, path: str) -> None:
        """Many servers answer with a login form or a preview, and the status of success."""
        if _PAGE.match(start) and not _MAY_BE_A_PAGE.search(self.url.partition("?")[0]):
            _remove(path)
            raise FetchError("is a web page, and not the file", help="give the link that downloads it, with no login")


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
