"""Whether the .fai and the .dict beside a FASTA file were made from it."""

import re
from contextlib import suppress
from pathlib import Path

from hpcsubmit.diagnose.data_files import DataFile, FileReader

_MOST_INDEX_BYTES, _LONGEST_TITLE = 1 << 16, 1 << 14


def has_unfit_index(fasta: DataFile, path: Path) -> bool:
    """Says whether one of them certainly does not fit. `path` is the one by which the job had the file."""
    dictionary = path.with_name(re.sub(r"\.\w+(\.gz)?$", "", path.name) + ".dict")
    return _belies_fai(fasta, Path(f"{path}.fai")) or _belies_dictionary(fasta, dictionary)


def is_shorter_than_indexed(fasta: DataFile, path: Path) -> bool:
    """Says whether a FASTA file that was read whole has fewer bases than its .fai."""
    with suppress(OSError, ValueError, IndexError), open(f"{path}.fai", "rb") as index:
        indexed = sum(int(row.split(b"\t")[1]) for row in index.readlines(_MOST_INDEX_BYTES))
        return sum(length for _, length in fasta.sequences) < indexed
    return False


def _belies_fai(fasta: DataFile, fai: Path) -> bool:
    """The first and the last sequence that are read of the index must start and end where it says."""
    with suppress(OSError, ValueError, ZeroDivisionError), fai.open("rb") as index, fasta.path.open("rb") as stream:
        rows = [] if fasta.packing else index.readlines(_MOST_INDEX_BYTES)
        for name, *numbers in (row.split(b"\t") for row in rows[:1] + rows[-1:]):
            length, offset, bases, width = map(int, numbers)
            stream.seek(max(0, offset - _LONGEST_TITLE))
            above = stream.read(min(offset, _LONGEST_TITLE))
            is_titled = re.search(rb">\s*%b(\s.*)?\s*\n\Z" % re.escape(name), above)
            last_base = offset + (length - 1) // bases * width + (length - 1) % bases
            stream.seek(last_base)
            if not is_titled or not re.fullmatch(rb"\S\s*(>.*)?", stream.read(4), re.S):
                return True
        # No sequence may follow the last one of the index.
        if rows and not index.read(1):
            stream.seek(last_base)
            return b">" in stream.read(4)
    return False


def _belies_dictionary(fasta: DataFile, dictionary: Path) -> bool:
    """Only the start of a large file is known, so the two are compared as far as both go."""
    declared = FileReader().file_at(dictionary).contigs if dictionary.is_file() else {}
    pairs = zip(fasta.sequences, declared.items(), strict=False)
    return any(
        name != other or (length and other_length not in (0, length)) for (name, length), (other, other_length) in pairs
    )
