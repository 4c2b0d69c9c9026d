"""URLs of files, and keeping their signatures and passwords out of values, messages and records."""

import re
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from hpcsubmit.model.regexes import lazy_re

FETCHED_SCHEMES = ("http://", "https://", "gs://", "s3://")

_URL_IN_TEXT = lazy_re(r"""\bhttps?://[^\s"'<>,;|`]+""")
_LOGIN = lazy_re(r"(?<=://)[^/?#]*@")
# By the parameter that holds a signature, all those that belong to it. The rest of such a URL names the object.
_SIGNATURES = {
    "x-amz-signature": r"x-amz-.*|x-id",
    "x-goog-signature": r"x-goog-.*",
    "signature": r"signature|expires|awsaccesskeyid|googleaccessid|key-pair-id|policy|x-amz-.*",
    "sig": r"sig|s[vetprsi]|spr|sip|srt|sk\w+",
}
# Such a parameter may also be what tells two files apart, so a digest takes the place of its value.
_MAY_BE_SECRET = lazy_re(r"sig|token|key|secret|credential|auth|pass|pwd|jwt|hmac|session|ticket|code")
_HIDDEN = "hidden-"

_as_given: dict[str, str] = {}


def is_remote(path: str) -> bool:
    return "://" in path and not path.startswith("/")


def can_be_fetched(path: str) -> bool:
    return path.startswith(FETCHED_SCHEMES)


def in_a_bucket(url: str) -> bool:
    return url.startswith(("gs://", "s3://"))


def public_url(url: str) -> str:
    """Gives the URL without its secrets. Only this process remembers them, for `url_as_given`."""
    if not url.startswith(("http://", "https://")) or ("?" not in url and "@" not in url):
        return url
    public = _stripped(url)
    if public != url:
        _as_given[public] = url
    return public


def url_as_given(url: str) -> str:
    return _as_given.get(url, url)


def secrets_were_given() -> bool:
    return bool(_as_given)


def without_secrets(text: str) -> str:
    """Gives a text in which each URL is public."""
    return _URL_IN_TEXT.sub(lambda found: _stripped(found[0]), text) if "://" in text else text


def data_without_secrets(data: Any) -> Any:
    """Gives JSON data in which each URL is public."""
    if isinstance(data, dict):
        return {key: data_without_secrets(member) for key, member in data.items()}
    if isinstance(data, list):
        return list(map(data_without_secrets, data))
    if not isinstance(data, str) or "://" not in data:
        return data
    return _URL_IN_TEXT.sub(lambda found: public_url(found[0]), data if " " in data else public_url(data))


def blotted(line: str) -> str:
    """Gives a line of a file without its secrets, and with everything else in its column."""
    return _blotted(line) if "://" in line else line


@lru_cache(maxsize=16)
def _blotted(line: str) -> str:
    def blot(found: re.Match[str]) -> str:
        url, public = found[0], _stripped(found[0])
        return url if public == url else public.partition("?")[0].ljust(len(url), "*")

    return _URL_IN_TEXT.sub(blot, line)


def _stripped(url: str) -> str:
    start, _, query = _LOGIN.sub("", url, count=1).partition("?")
    parameters = [(each.partition("=")[0].lower(), each) for each in query.split("&") if each]
    signing = "|".join(_SIGNATURES[name] for name, _ in parameters if name in _SIGNATURES)
    kept = [_masked(each) for name, each in parameters if not (signing and re.fullmatch(signing, name))]
    if kept == [each for _, each in parameters]:
        return _LOGIN.sub("", url, count=1)
    return f"{start}?{'&'.join(kept)}" if kept else start


def _masked(parameter: str) -> str:
    name, _, value = parameter.partition("=")
    if not value or value.startswith(_HIDDEN) or not _MAY_BE_SECRET.search(name.lower()):
        return parameter
    return f"{name}={_HIDDEN}{blake2b(value.encode(errors='replace'), digest_size=8).hexdigest()}"
