"""Quoting for bash."""

import re

from hpcsubmit.model.regexes import lazy_re

_PLAIN = lazy_re(r"[\w@%+=:,./-]+", re.A)
_VARIABLE = lazy_re(r"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*(?::-[\w$/.-]*)?\})", re.A)


def quote(text: object) -> str:
    """Quotes a text as one word on one line. A newline in it would let the rest pass for a scheduler's directive."""
    word = str(text)
    if _PLAIN.fullmatch(word):
        return word
    if word.isprintable() and not re.search(r"['$`\\]", word):
        return f"'{word}'"
    escaped = "".join(
        "\\" + c if c in "\\'" else c if c.isprintable() else "".join(f"\\x{byte:02x}" for byte in _bytes(c))
        for c in word
    )
    return f"$'{escaped}'"


def _bytes(character: str) -> bytes:
    return character.encode(errors="surrogateescape" if "\udc80" <= character <= "\udcff" else "replace")


def quote_path(path: str) -> str:
    """Quotes a path from a site file, in which `~`, `$NAME` and `${NAME:-other}` are expanded on the node."""
    parts = _VARIABLE.split(re.sub(r"^~(?=/|$)", "$HOME", path))
    return "".join(f'"{part}"' if index % 2 else quote(part) for index, part in enumerate(parts) if part) or "''"
