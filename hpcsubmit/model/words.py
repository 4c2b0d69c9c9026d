"""Small helpers for messages."""

from collections.abc import Iterable


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(items: Iterable[str], most: int = 6, joiner: str = "and") -> str:
    """ "a, b and c"; a long list ends in "and 12 more"."""
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return f"{', '.join(names[:-1])} {joiner} {names[-1]}" if len(names) > 1 else "".join(names)


def nearest(word: str, choices: Iterable[str], most: int = 1) -> list[str]:
    from difflib import get_close_matches

    folded = {choice.lower(): choice for choice in choices}
    return [folded[match] for match in get_close_matches(word.lower(), folded, most)]


def suggestion(word: str, choices: Iterable[str]) -> str:
    """What to say after "unknown name": the nearest choice, or else all of them."""
    names = list(choices)
    if close := nearest(word, names):
        return f"did you mean `{close[0]}`?"
    return f"choose from {listing(names, 12, 'or')}" if names else ""


def printable(text: str) -> str:
    """Users' text made safe for a terminal: control characters are shown, not obeyed."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)
