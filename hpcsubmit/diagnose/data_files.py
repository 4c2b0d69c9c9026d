"""What a job's input file holds. A small file is read whole, and of a large one only the start and the end."""

import gzip
import os
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path

from hpcsubmit.model.regexes import lazy_re

# Every whole BGZF file, such as a BAM, ends with this empty block.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_GZIP = _BGZF_END[:2]
# A plain gzip file has no such mark, so it must be unpacked. Only small ones are.
_MOST_GZIP_BYTES, _MOST_GZIP_BYTES_IN_ALL = 16 << 20, 32 << 20
_HEAD_BYTES, _MOST_TEXT_BYTES, _MOST_TEXT_BYTES_IN_ALL = 1 << 16, 4 << 20, 16 << 20
# The kind of a file by what it starts with, once it is unpacked.
_KIND = lazy_re(
    rb"""(?x) (?P<alignments> BAM\x01 | CRAM | @(?:HD|SQ|RG|PG)\t )
    | (?P<variants> BCF\x02 | \#\#fileformat=VCF | \#CHROM\t )
    | (?P<fasta> \s*> )
    | (?P<fastq> @.*\n.*\n\+ )
    | (?P<page> \s*(?i:<!doctype\ html|<html) )
    | (?:(?:\#|track|browser).*\n)*
        (?: (?P<annotation> [^\t\n]+\t[^\t\n]+\t[^\t\n]+\t\d+\t\d+\s ) | (?P<bed> \S+\t-?\d+\t-?\d+\s ) )
    | (?P<table> [\ -~]+[,\t][\t\ -~]*\r?\n )"""
)
# How a file of each format starts, once it is unpacked.
_FIRST_BYTES = {
    **dict.fromkeys((".fa", ".fasta", ".fna", ".faa"), (b">", b";", b"#")),
    **dict.fromkeys((".fq", ".fastq"), (b"@",)),
    ".bam": (b"BAM", b"@"),
    ".cram": (b"CRAM",),
    ".vcf": (b"#",),
}
_DECLARED_CONTIG = lazy_re(rb"(?:@SQ\tSN:|##contig=<ID=)([^\s,>]+)(?:\S*?[\t,](?:LN:|length=)(\d+)(?=\D))?")
_BAM_PLACE = struct.Struct("<Iii")
_NO_RECORD = (b"#", b"@", b"track", b"browser")
_HEADED = ("alignments", "variants")
# The column that has a record's position, for each kind of text file.
_POSITION = {"variants": 1, "bed": 1, "annotation": 3}


class Allowance:
    """How many bytes `diagnose` may still read of all the files of a run."""

    def __init__(self) -> None:
        self.packed, self.text = _MOST_GZIP_BYTES_IN_ALL, _MOST_TEXT_BYTES_IN_ALL


class DataFile:
    """One input file. Each of its properties is false or empty unless the file proves otherwise."""

    def __init__(self, path: Path, allowance: Allowance) -> None:
        self.path, self.size, self._allowance = path, path.stat().st_size, allowance
        self._ending = Path(re.sub(r"\.b?gz$", "", path.name)).suffix

    @cached_property
    def _start(self) -> tuple[bytes, bool]:
        """Returns the file's first bytes, unpacked, and whether they are all of it."""
        most = _MOST_TEXT_BYTES if self.size <= min(_MOST_TEXT_BYTES, self._allowance.text) else _HEAD_BYTES
        with suppress(OSError, EOFError, zlib.error), self.path.open("rb") as stream:
            text = (gzip.GzipFile(fileobj=stream) if self.packing else stream).read(most)
            self._allowance.text -= len(text)
            return text, len(text) < most
        return b"", False

    @property
    def text(self) -> bytes:
        return self._start[0]

    @property
    def is_read_whole(self) -> bool:
        return self._start[1]

    @cached_property
    def kind(self) -> str:
        found = self._ending != ".crai" and _KIND.match(self.text[:_HEAD_BYTES])  # that index reads like a BED file
        return (found and found.lastgroup) or ""

    @property
    def lines(self) -> list[bytes]:
        """Returns the whole lines that were read of a text file."""
        if not self.kind or b"\0" in self.text[:100]:
            return []
        return self.text.rstrip(b"\r\n").splitlines()[: None if self.is_read_whole else -1]

    @property
    def _rows(self) -> list[list[bytes]]:
        separator = b"\t" if b"\t" in self.text[:_HEAD_BYTES] else b","
        return [line.split(separator) for line in self.lines if line and not line.startswith(_NO_RECORD)]

    @property
    def is_empty_data(self) -> bool:
        """An empty list of regions may be meant, so only files of sequences, alignments and variants count."""
        is_empty = not self.size or (self.path.suffix == ".gz" and self.is_read_whole and not self.text)
        return self._ending in _FIRST_BYTES and is_empty

    @cached_property
    def is_damaged(self) -> bool:
        """Says whether it is certainly cut short or corrupt."""
        return self._lacks_its_end() or self._fails_to_unpack() or self._has_a_hole() or self._has_a_broken_record()

    @property
    def ends_abruptly(self) -> bool:
        """Says whether a FASTA file ends within a line or after a title, which a whole one seldom does."""
        return self.is_read_whole and (not self.text.endswith(b"\n") or not self.sequences[-1][1])

    @property
    def is_whole(self) -> bool:
        """Says whether it is certainly not cut short: it was read to its end, which is that of a record."""
        ends_well = self.packing or (self.kind not in ("", "table") and self.text.endswith(b"\n"))
        return self.is_read_whole and bool(self.text and ends_well) and not self.is_damaged

    @property
    def is_damaged_index(self) -> bool:
        """Says whether it is a .bai, .csi or .tbi file that lacks its first bytes, or is cut short."""
        if self._ending not in (".bai", ".csi", ".tbi"):
            return False
        if self.is_damaged or not self.text.startswith((b"BAI\1", b"CSI\1", b"TBI\1")):
            return True
        return self.is_read_whole and self.text.startswith(b"BAI") and not _is_whole_bai(self.text)

    def _lacks_its_end(self) -> bool:
        """BGZF has a closing block, and so has CRAM 3."""
        with suppress(OSError), self.path.open("rb") as stream:
            stream.seek(max(0, self.size - 40))
            if self.text.startswith(b"CRAM\x03"):
                return b"EOF" not in stream.read()
            return self.packing == "bgzf" and not stream.read().endswith(_BGZF_END)
        return False

    def _fails_to_unpack(self) -> bool:
        """A file that is not compressed at all is not damaged: many programs read it whatever its name."""
        if not self.packing or self.is_read_whole or self.size > min(_MOST_GZIP_BYTES, self._allowance.packed):
            return False
        self._allowance.packed -= self.size
        try:
            with gzip.open(self.path) as stream:
                stream.seek(0, os.SEEK_END)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            return True
        except OSError:
            return False
        return False

    def _has_a_hole(self) -> bool:
        """A crash of a file system, or a copy that was broken off, leaves a run of zeros in a text."""
        return bytes(16) in self.text and bool(self.lines)

    def _has_a_broken_record(self) -> bool:
        if self.kind == "fastq":
            lines = self.lines
            if not all(line.startswith(b"+") for line in lines[2:40:4]):
                return False  # its records may be wrapped
            lacks_qualities = any(len(a) != len(b) for a, b in zip(lines[1::4], lines[3::4], strict=False))
            # The last read may have been trimmed to nothing, so that the file ends in an empty line.
            is_cut = self.is_read_whole and len(lines) % 4 > 0 and not (len(lines) % 4 == 3 and not lines[-2])
            return lacks_qualities or is_cut or not all(title.startswith(b"@") for title in lines[::4] if title)
        if self.kind in (*_POSITION, "alignments") and self.is_read_whole and not self.text.endswith(b"\n"):
            rows = self._rows
            return len(rows) > 1 and len(rows[-1]) < min(map(len, rows[:-1]))
        return False

    def beside(self, path: str) -> "DataFile":
        """Returns another file, such as its index, that is read within the same allowance."""
        return DataFile(Path(path), self._allowance)

    @cached_property
    def belies_its_name(self) -> bool:
        """Says whether it does not start as its format must, as when a download saved a web page."""
        if self.kind == "page":
            return self._ending not in (".html", ".htm", ".xml", ".txt", "")
        head = self.text[:64].lstrip()
        return bool(head) and not head.startswith(_FIRST_BYTES.get(self._ending, b""))

    @cached_property
    def has_bad_intervals(self) -> bool:
        """Says whether it is a BED file with spaces for tabs, or with an interval that ends before it starts."""
        if self._ending != ".bed":
            return False
        if self.kind != "bed":
            return bool(re.match(rb"\S+ +\d+ +\d+\s", self.text))
        try:
            return any(not 0 <= int(row[1]) <= int(row[2]) for row in self._rows)
        except (ValueError, IndexError):
            return True

    @cached_property
    def is_ragged(self) -> bool:
        """Says whether it is a table whose rows have different numbers of columns. Its heading may have fewer."""
        is_plain = self.kind in (*_POSITION, "table") and not (self.kind == "table" and b'"' in self.text)
        return is_plain and len(set(map(len, self._rows[self.kind == "table" :]))) > 1

    @cached_property
    def sequences(self) -> list[tuple[bytes, int]]:
        """Returns the names and lengths in a FASTA file. The length is 0 of a sequence that was not read to its end."""
        records = (b"\n" + self.text.lstrip()).split(b"\n>")[1:] if self.kind == "fasta" else []
        parts = (record.partition(b"\n") for record in records)
        found = [(b"".join(title.split()[:1]), len(b"".join(letters.split()))) for title, _, letters in parts]
        if self.is_read_whole or not found:
            return found
        return [*found[:-1], (found[-1][0], 0)] if b"\n" in records[-1] else found[:-1]

    @cached_property
    def is_protein(self) -> bool:
        """Says whether it is a FASTA file with letters that no code for nucleotides has."""
        return self.kind == "fasta" and bool(re.search(rb"\n[A-Z]*[EFILPQ]", self.text[:_HEAD_BYTES]))

    @cached_property
    def has_a_name_twice(self) -> bool:
        """Says whether two of its sequences, or of a VCF's samples, have one name."""
        heading = re.search(rb"^#CHROM\t.*", self.text, re.M) if self.kind == "variants" else None
        names = heading[0].split(b"\t")[9:] if heading else [name for name, _ in self.sequences]
        return any(count > 1 for count in Counter(names).values())

    @cached_property
    def read_names(self) -> list[bytes]:
        """Returns the names in a FASTQ file, without the mark of the mate."""
        titles = self.lines[::4] if self.kind == "fastq" else []
        return [re.sub(rb"[/._:][123]$", b"", b"".join(title.split()[:1])) for title in titles]

    @cached_property
    def contigs(self) -> dict[bytes, int]:
        """Returns the sequences that it holds, declares or has records on, with their lengths, or 0 if not known."""
        if self.kind == "fasta":
            return dict(self.sequences)
        declared = _DECLARED_CONTIG.findall(self.text) if self.kind in _HEADED else []
        if declared or self.kind not in _POSITION:
            return {name: int(length or 0) for name, length in declared}
        return {row[0]: 0 for row in self._rows}

    @cached_property
    def has_only_a_header(self) -> bool:
        """Says whether it is a BAM, SAM or VCF file with no records."""
        if self.text.startswith(b"BAM\x01"):
            return self.is_read_whole and _end_of_bam_header(self.text) == len(self.text)
        has_a_header = self.kind in _HEADED and (self.text.startswith(b"@") or b"\n#CHROM" in self.text)
        return has_a_header and self.is_read_whole and bool(self.lines) and not self._rows

    @cached_property
    def packing(self) -> str:
        """Returns "bgzf", "gzip" or nothing. BGZF starts with gzip's mark, and has the field `BC`."""
        with suppress(OSError), self.path.open("rb") as stream:
            if (head := stream.read(len(_BGZF_END))).startswith(_GZIP):
                return "bgzf" if head[:4] == _BGZF_END[:4] and head[12:14] == b"BC" else "gzip"
        return ""

    @cached_property
    def is_unsorted(self) -> bool:
        """Says whether its records are not in the order of their positions."""
        with suppress(ValueError, IndexError):
            places = list(self._places())
            runs = [contig for contig, _ in groupby(contig for contig, _ in places)]
            return len(runs) > len(set(runs)) or any(a[0] == b[0] and a[1] > b[1] for a, b in pairwise(places))
        return False

    def _places(self) -> Iterator[tuple[bytes | int, int]]:
        if self.text.startswith(b"BAM\x01"):
            yield from _places_in_bam(self.text)
        elif self.kind == "alignments":
            yield from ((row[2], int(row[3])) for row in self._rows if row[2] != b"*")
        elif self.kind in _POSITION:
            yield from ((row[0], int(row[_POSITION[self.kind]])) for row in self._rows)


def _is_whole_bai(data: bytes) -> bool:
    """For each contig, a .bai file has its bins with their chunks, and then its intervals."""
    with suppress(struct.error):
        at = 8
        for _ in range(struct.unpack_from("<I", data, 4)[0]):
            bins, at = struct.unpack_from("<I", data, at)[0], at + 4
            for _ in range(bins):
                at += 8 + 16 * struct.unpack_from("<I", data, at + 4)[0]
            at += 4 + 8 * struct.unpack_from("<I", data, at)[0]
        return at <= len(data)
    return False


def _end_of_bam_header(data: bytes) -> int | None:
    """Returns where the reads start, after the header's text and the list of contigs, if the data goes so far."""
    with suppress(struct.error):
        at: int = 8 + struct.unpack_from("<I", data, 4)[0]
        contigs, at = struct.unpack_from("<I", data, at)[0], at + 4
        for _ in range(contigs):
            at += 8 + struct.unpack_from("<I", data, at)[0]
        return at
    return None


def _places_in_bam(data: bytes) -> Iterator[tuple[int, int]]:
    """Yields the contig's number and the position of each placed read, as far as the data goes."""
    at = _end_of_bam_header(data) or len(data)
    while at + _BAM_PLACE.size <= len(data):
        size, contig, position = _BAM_PLACE.unpack_from(data, at)
        at += 4 + size
        if contig >= 0:
            yield contig, position
