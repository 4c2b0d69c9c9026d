"""Asking for a file over HTTP: redirects, logins and proxies."""

from __future__ import annotations

import ipaddress
import netrc
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.parse import SplitResult, unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse, exceptions

from hpcsubmit.fetch.answers import (
    BLOCK_BYTES,
    AbsentError,
    DeniedError,
    Download,
    FetchError,
    PassingError,
    RemoteFile,
    UnreachableError,
)
from hpcsubmit.fetch.checksums import checksum_in
from hpcsubmit.model.urls import without_secrets
from hpcsubmit.system.certificates import trusted

_MOST_REDIRECTS, _CONNECTIONS, _LONGEST_PAUSE = 10, 16, 60
_HEADERS = {"User-Agent": "hpcsubmit", "Accept": "*/*", "Accept-Encoding": "identity"}
_METADATA_HOSTS = ("metadata", "metadata.google.internal", "metadata.goog", "100.100.100.200", "fd00:ec2::254")


def is_metadata_address(host: str) -> bool:
    """Says whether a host is one at which a cloud hands its machines their credentials."""
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_link_local:
            return True
    return host.rstrip(".") in _METADATA_HOSTS


class Web:
    """The connections of one command. Threads may share it."""

    def __init__(self, patience: float = 60) -> None:
        """`patience` is the seconds for which a server may be silent."""
        self._timeout = urllib3.Timeout(connect=min(10, patience), read=patience)
        self._pools = cache(_pool_for)
        self._logins = cache(_netrc_login)

    def look(self, url: str) -> RemoteFile:
        """Asks about a file without fetching it. A signed URL is good for GET alone, and some servers know no HEAD."""
        response, is_private = self.ask("HEAD", url)
        if response.status >= 400:
            _drop(response)
            response, is_private = self.ask("GET", url, {"Range": "bytes=0-0"})
        _drop(response)
        if response.status == 416:  # an empty file has no first byte
            return _described(response, is_private)._replace(size=0)
        _raise_for(response)
        return _described(response, is_private)

    def open(self, url: str, start: int = 0, version: str = "", headers: Mapping[str, str] | None = None) -> Download:
        """Begins at the byte `start` if the server can, and still has that version. Otherwise it begins at 0."""
        rest = {"Range": f"bytes={start}-", "If-Range": version} if start else {}
        response, is_private = self.ask("GET", url, {**(headers or {}), **rest})
        _raise_for(response)
        part = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", "")) if response.status == 206 else None
        file = _described(response, is_private)
        return Download(file, int(part[1]) if part else 0, _blocks(response), lambda: _drop(response))

    def ask(self, method: str, url: str, headers: Mapping[str, str] | None = None) -> tuple[BaseHTTPResponse, bool]:
        """Follows redirects, and also says whether a secret was used. Each host gets only the login that is its own."""
        is_private, logins = without_secrets(url) != url, dict[tuple[str, str], str]()
        for _ in range(_MOST_REDIRECTS):
            parts = _checked(url)
            origin = parts.scheme, parts.netloc.rpartition("@")[2]
            if parts.username:
                logins[origin] = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
                url = parts._replace(netloc=origin[1]).geturl()
            login = urllib3.make_headers(basic_auth=logins.get(origin), basic_auth_encoding="utf-8")
            response = self._send(method, url, origin, {**_HEADERS, **(headers or {}), **login})
            if location := response.get_redirect_location():
                url = urljoin(url, location)
            elif response.status in (401, 403) and not login and (known := self._logins(parts.hostname or "")):
                logins[origin], is_private = known, True
            else:
                return response, is_private
            _drop(response)
        raise FetchError("redirects in a circle")

    def _send(self, method: str, url: str, origin: tuple[str, str], headers: dict[str, str]) -> BaseHTTPResponse:
        """The library's own messages are not passed on, since they quote the URL with its signature."""
        try:
            return self._pools(*origin).urlopen(
                method,
                url,
                headers=headers,
                timeout=self._timeout,
                redirect=False,
                preload_content=False,
                decode_content=False,
            )
        except exceptions.SSLError as error:
            help = "if your site has a certificate authority of its own, name its file in SSL_CERT_FILE"
            raise FetchError(f"has no trusted connection: {error}", help=help) from None
        except (exceptions.ConnectTimeoutError, exceptions.ProxyError):
            help = "does this machine have a network, or need a proxy in https_proxy?"
            raise UnreachableError(f"is on a server that cannot be reached, {origin[1]}", help=help) from None
        except ValueError:
            raise FetchError("is not a valid URL, or the proxy's is not") from None
        except (exceptions.HTTPError, OSError) as error:
            raise PassingError(f"got no answer ({type(error).__name__})") from None


def _checked(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise FetchError("is not a valid URL") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise FetchError("does not lead to a web server")
    if is_metadata_address(parts.hostname):
        raise FetchError("leads to a cloud's metadata address, which is never asked")
    return parts


def _pool_for(scheme: str, host: str) -> urllib3.PoolManager:
    context = trusted() if scheme == "https" else None
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host) or re.match(r"(localhost|127\.[\d.]+|\[::1\])(:|$)", host):
        return urllib3.PoolManager(maxsize=_CONNECTIONS, retries=False, ssl_context=context)
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
    return urllib3.ProxyManager(
        address.url, proxy_headers=login, maxsize=_CONNECTIONS, retries=False, ssl_context=context
    )


def _netrc_login(host: str) -> str:
    """The entry `default` is left out: it would go to any host that a redirect names."""
    entry = _read_netrc()[0].get(host)
    return f"{entry[0]}:{entry[2]}" if entry else ""


def _read_netrc() -> tuple[Mapping[str, tuple[str, str | None, str | None]], str]:
    """Gives the logins by host, and why the file is ignored if it is. The library's messages may quote a password."""
    named = os.environ.get("NETRC")
    try:
        return netrc.netrc(named).hosts, ""
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not named:
            return {}, ""
        cause = f"it cannot be read: {error.strerror}"
    except netrc.NetrcParseError as error:
        unsafe = "it must be yours, and closed to others: run `chmod 600 ~/.netrc`"
        cause = f"it has a mistake near line {error.lineno}" if error.lineno else unsafe
    except ValueError:
        cause = "it is not text"
    return {}, f"{named or '~/.netrc'} is ignored, because {cause}"


def _raise_for(response: BaseHTTPResponse) -> None:
    if (status := response.status) in (200, 203, 206):
        return
    _drop(response)
    if status in (404, 410):
        raise AbsentError(f"does not exist ({status})")
    if status in (401, 403):
        help = _read_netrc()[1] or "has its signature expired? A login goes into ~/.netrc"
        raise DeniedError(f"may not be read ({status})", help=help)
    if status in (408, 416, 429) or status >= 500:
        error, asked = PassingError(f"was answered with status {status}"), response.headers.get("Retry-After", "")
        error.pause = min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 0
        raise error
    raise FetchError(f"was answered with status {status}")


def _described(response: BaseHTTPResponse, is_private: bool) -> RemoteFile:
    headers = {name.lower(): value for name, value in response.headers.itermerged()}
    is_whole = response.status != 206
    size = headers.get("content-length", "") if is_whole else headers.get("content-range", "").rpartition("/")[2]
    changed, modified = headers.get("last-modified", ""), None
    with suppress(ValueError):
        modified = parsedate_to_datetime(changed).timestamp()
    return RemoteFile(
        size=int(size) if size.isdecimal() else None,
        version=headers.get("etag") or changed,
        modified=modified,
        is_private=is_private,
        is_page=headers.get("content-type", "").startswith("text/html"),
        checksum=checksum_in(headers) if is_whole else None,
    )


def _blocks(response: BaseHTTPResponse) -> Iterator[bytes]:
    try:
        while block := response.read1(BLOCK_BYTES, decode_content=False):
            yield block
    except (exceptions.HTTPError, OSError):
        raise PassingError("broke off on the way") from None


def _drop(response: BaseHTTPResponse) -> None:
    """The connection is kept for the next request if little is left to read."""
    left = getattr(response, "length_remaining", None)
    if left is not None and left < 1 << 16:
        response.drain_conn()
    else:
        response.close()
    response.release_conn()
