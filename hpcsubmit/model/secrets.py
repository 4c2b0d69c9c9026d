"""Keeping passwords, tokens and keys out of what is handed to other people."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from hpcsubmit.model.json_data import texts_in
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.urls import without_secrets

HIDDEN = "[hidden]"
# A shorter value would be found inside other words.
_SHORTEST = 4
# A key in base64 may begin with a slash too, but hardly with a folder's name.
_PATH = lazy_re(r"/(?:[A-Z]?[a-z][a-z0-9_-]{0,15})(?:/[^/\s]+)+/?")

_WORDS = (
    r"pass(?:word|wd|phrase)|secret|token|credential|authorization|webhook"
    r"|(?:api|access|private|licen[sc]e|account|auth|encryption|signing)[_-]?key"
)
_NAME = rf"(?:{_WORDS})s?(?:[_-]?(?:id|key|value|string|text|json|url|\d+))?"
_SECRET_NAME = lazy_re(rf".*{_NAME}|(?:.*[_.])?(?:pwd|pw|auth|jwt|pat)|.*(?:db|user|ftp|login)_?pass", re.I)
_VALUE = r"""(?:"[^"\n$~]+"|'[^'\n$~]+'|[^\s"'$~;&|<>(){}\\/=-][^\s"';&|<>(){}\\]*)"""
# The last group of each is the secret.
_IN_TEXT = lazy_re(
    "|".join(
        [
            r"://[^/\s:@]*:([^/\s@$~]+)(?=@)",
            r"\b(?:bearer|authorization: *(?:basic|token)) +([\w.+/=-]{8,})",
            rf"{_NAME}(?:=|\"? *[=:] *(?=[\"']))({_VALUE})",
            rf"--[\w-]{{0,30}}{_NAME} +({_VALUE})",
            r"\b(?:curl|wget)\b[^\n]{0,300}? (?:-u|--user) +[\"']?[^\s:]+:([^\s\"'$~]+)",
        ]
    ),
    re.I,
)
# Text with none of these has no match of the above, and they are much quicker to look for.
_SIGNS = lazy_re(r"://|pass|secret|token|credential|auth|webhook|key|bearer|curl|wget")


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(name))


def may_hold_secrets(text: str) -> bool:
    """Says quickly whether `Secrets.hide_in_text` could find any that it has not been told of."""
    return bool(_SIGNS.search(text.lower()))


class Secrets:
    """The secret values that have been seen, and the means to take them and others of a known form out of data."""

    def __init__(self) -> None:
        self.values: set[str] = set()

    def learn(self, data: Any) -> None:
        """Notes each text in JSON data that stands under a name such as `password`. A path is no secret."""
        if isinstance(data, dict):
            for name, member in data.items():
                if is_secret_name(name):
                    self.values.update(text for text in _texts(member) if len(text) >= _SHORTEST)
                elif isinstance(member, dict | list):
                    self.learn(member)
        elif isinstance(data, list):
            for item in data:
                self.learn(item)

    def hide_in_text(self, text: str) -> str:
        for value in sorted(self.values, key=len, reverse=True):
            text = text.replace(value, HIDDEN)
        return without_secrets(_IN_TEXT.sub(_without_secret, text)) if may_hold_secrets(text) else text

    def hide(self, data: Any, is_secret: bool = False) -> Any:
        """Gives the same JSON data without its secrets."""
        if isinstance(data, dict):
            return {name: self.hide(member, is_secret or is_secret_name(name)) for name, member in data.items()}
        if isinstance(data, list):
            return [self.hide(item, is_secret) for item in data]
        if not isinstance(data, str) or _PATH.fullmatch(data):
            return data
        return HIDDEN if is_secret and data else self.hide_in_text(data)


def _texts(data: Any) -> Iterator[str]:
    """Yields each text that is no path, both as it is and without the space around it."""
    for text in texts_in(data):
        if not _PATH.fullmatch(text):
            yield from {text, text.strip()}


def _without_secret(match: re.Match[str]) -> str:
    assert match.lastindex
    secret = match[match.lastindex]
    quote = secret[0] if secret[0] in "\"'" else ""
    return f"{match[0].removesuffix(secret)}{quote}{HIDDEN}{quote}"
