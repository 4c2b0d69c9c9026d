"""What is known to be in an image, and how it is known."""

from dataclasses import dataclass
from typing import Literal

FactSource = Literal["files", "probe", "config", "name"]


@dataclass(frozen=True)
class ImageFacts:
    """None means unknown. A config can prove presence only; a file listing or a probe also proves absence."""

    cuda: bool | None = None
    cuda_version: str | None = None
    nvcc: bool | None = None
    rocm: bool | None = None
    bash: bool | None = None
    source: FactSource = "name"
    evidence: tuple[str, ...] = ()
    digest: str | None = None
    certain: bool = False  # False: no more than a hint from the name
    problem: str = ""  # why a better source could not be read

    @property
    def from_files(self) -> bool:
        return self.source in ("files", "probe")


class Unreadable(Exception):
    """A source of facts gave none. The message says why, for users."""
