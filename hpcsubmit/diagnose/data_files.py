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

from hpcsubmit.diagnose import region_indexes
from hpcsubmit.diagnose.records import NO_RECORD, BadLines, bad_lines
from hpcsubmit.model.indexes import ALL_ENDINGS, OF_FORMATS
from hpcsubmit.model.regexes import lazy_re

# Every whole BGZF file, such as a BAM, ends with this empty block.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_GZIP = _BGZF_END[:2]
# A plain gzip file has no such mark, so it must be unpacked. Only small ones are.
_MOST_GZIP_BYTES, _MOST_GZIP_BYTES_IN_ALL = 16 << 20, 32 << 20
_HEAD_BYTES, _MOST_TEXT_BYTES, _MOST_TEXT_BYTES_IN_ALL = 1 << 16, 4 << 20, 16 << 20
_MOST_FILES_KEPT = 1000
# A bigWig and a bigBed file of version 4 start like this.
_BIG_VERSION_4 = (bytes.fromhex("26fc8f880400"), bytes.fromhex("ebf289870400"))
# The kind of a file by what it starts with, once it is unpacked.
_KIND = lazy_re(
    rb"""(?x) (?P<intervals> (?:@(?:HD|SQ|RG|PG|CO)\t.*\n)+ \S+\t\d+\t\d+\t[-+.]\t )
    | (?P<alignments> BAM\x01 | CRAM | @(?:HD|SQ|RG|PG)\t | \S+\t\d+\t\S+\t\d+\t\d+\t(?:\*|(?:\d+[A-Z=])+)\t )
    | (?P<variants> BCF\x02 | \#\#fileformat=VCF | \#CHROM\t )
    | (?P<fasta> \s*> )
    | (?P<fastq> @.*\n.*\n\+ )
    | (?P<page> \s*(?i:<!doctype\ html|<html) )
    | (?:(?:\#|track|browser).*\n)*
        (?: (?P<annotation> [^\t\n]+\t[^\t\n]+\t[^\t\n]+\t\d+\t\d+\s ) | (?P<bed> \S+\t-?\d+\t-?\d+\s ) )
    | (?P<sizes> (?:chr\w+|\d\d?|N[CT]_[\d.]+)\t\d\d\d+\r?\n )
    | (?P<table> [\ -~]+[,\t][\t\ -~]*\r?\n )"""
)
_FASTA = (".fa", ".fasta", ".fna", ".faa")
_ANNOTATIONS = (".gtf", ".gff", ".gff3")
# How a file of each format starts, once it is unpacked.
_FIRST_BYTES = {
    **dict.fromkeys(_FASTA, (b">", b";", b"#")),
    **dict.fromkeys((".fq", ".fastq"), (b"@",)),
    ".bam": (b"BAM", b"@"),
    ".cram": (b"CRAM",),
    ".vcf": (b"#",),
}
# These kinds start alike, with an @.
_OF_AN_ENDING = {".bam": "alignments", ".sam": "alignments", ".fq": "fastq", ".fastq": "fastq"}
_PACKED = (".gz", ".bgz", ".tgz", ".bam", ".tbi", ".csi", ".crai")
# Other packings than gzip, and the formats that have their own.
_OTHER_MAGIC = (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\3\4", b"CRAM", b"BAM\1", b"BCF\2", b"BAI\1", b"\xff\xfe")
_TEXTS = (*_FASTA, ".fq", ".fastq", ".sam", ".vcf", *_ANNOTATIONS)
# A list of regions or of names may be meant to be empty, and so may some parts of an index.
_NEVER_EMPTY = {*_TEXTS, *ALL_ENDINGS, ".bam", ".cram", ".bcf", ".sizes", ".dmnd", ".tar", ".tgz"} - {".bed", ".alt"}
_WRITTEN_BY_PROGRAMS = (".fam", ".bim", ".pvar", ".sizes", ".dict", ".interval_list", ".sam", ".vcf", ".gtf", ".gff3")
_DECLARED_CONTIG = lazy_re(rb"(?:@SQ\tSN:|##contig=<ID=)([^\s,>]+)(?:\S*?[\t,](?:LN:|length=)(\d+)(?=\D))?")
_BAM_PLACE = struct.Struct("<Iii")
_HEADED = ("alignments", "variants", "intervals")
# The column that has a record's position, for each kind of text file.
_POSITION = {"variants": 1, "bed": 1, "annotation": 3}


class FileReader:
    """Opens the files of a run, each of them once, and counts the bytes that may still be read of them all."""

    def __init__(self) -> None:
        self.packed_left, self.text_left = _MOST_GZIP_BYTES_IN_ALL, _MOST_TEXT_BYTES_IN_ALL
        self._files: dict[tuple[int, int, str], DataFile] = {}

    def file_at(self, path: Path) -> "DataFile":
        status = path.stat()
        key = status.st_dev, status.st_ino, path.name
        # The file that was used longest ago is dropped, since each holds the bytes that were read of it.
        self._files[key] = self._files.pop(key) if key in self._files else DataFile(path, self)
        if len(self._files) > _MOST_FILES_KEPT:
            del self._files[next(iter(self._files))]
        return self._files[key]


class DataFile:
    """One input file. Each of its properties is false or empty unless the file proves otherwise."""

    def __init__(self, path: Path, reader: FileReader) -> None:
        self.path, self.size, self._reader = path, path.stat().st_size, reader
        self._ending = Path(re.sub(r"\.b?gz$", "", path.name)).suffix

    @cached_property
    def _start(self) -> tuple[bytes, bool]:
        """Returns the file's first bytes, unpacked, and whether they are all of it."""
        most = _MOST_TEXT_BYTES if self.size <= min(_MOST_TEXT_BYTES, self._reader.text_left) else _HEAD_BYTES
        with suppress(OSError, EOFError, zlib.error), self.path.open("rb") as stream:
            text = (gzip.GzipFile(fileobj=stream) if self.packing else stream).read(most)
            self._reader.text_left -= len(text)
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
        if not self.kind or b"\0" in self.text[:100] or self.text.startswith(_OTHER_MAGIC):
            return []
        return self.text.rstrip(b"\r\n").splitlines()[: None if self.is_read_whole else -1]

    @property
    def _rows(self) -> list[list[bytes]]:
        separator = b"\t" if b"\t" in self.text[:_HEAD_BYTES] else b","
        return [line.split(separator) for line in self.lines if line and not line.startswith(NO_RECORD)]

    @property
    def is_empty_data(self) -> bool:
        is_empty = not self.size or (self.path.suffix == ".gz" and self.is_read_whole and not self.text)
        return self._ending in _NEVER_EMPTY and is_empty

    @cached_property
    def is_damaged(self) -> bool:
        """Says whether it is certainly cut short or corrupt."""
        lacks_a_part = self._lacks_its_start() or self._lacks_its_end() or self._ends_within_a_record()
        return lacks_a_part or self._fails_to_unpack() or bool(self.bad_lines.broken)

    @cached_property
    def bad_lines(self) -> BadLines:
        if self.kind in ("bed", "sizes") and self._ending != f".{self.kind}":
            return BadLines()  # many other tables start like these
        return bad_lines(self.kind, self.lines, self.is_read_whole)

    @property
    def ends_abruptly(self) -> bool:
        """Says whether a FASTA file ends within a line or after a title, which a whole one seldom does."""
        return self.is_read_whole and (not self.text.endswith(b"\n") or not self.sequences[-1][1])

    @property
    def lacks_its_last_line_end(self) -> bool:
        """Says so only of the texts that programs write. People's editors often leave it out."""
        return self._ending in _WRITTEN_BY_PROGRAMS and self.is_read_whole and self.text[-1:] not in b"\r\n"

    @property
    def is_whole(self) -> bool:
        """Says whether it is certainly not cut short: it was read to its end, which is that of a record."""
        ends_well = self.packing or (self.kind not in ("", "table") and self.text.endswith(b"\n"))
        return self.is_read_whole and bool(self.text and ends_well) and not (self.is_damaged or self.is_opaque)

    @property
    def is_opaque(self) -> bool:
        """Says whether it is an archive or an aligner's index, which may hold any fault."""
        return not self.kind and self._ending not in OF_FORMATS and b"\0" in self.text[:512]

    @property
    def is_damaged_index(self) -> bool:
        """Says whether it is an index that is empty, lacks its first bytes or is cut short."""
        if self._ending == ".crai":
            return self.is_damaged or not self.text
        if self._ending == ".fai":
            return self.is_read_whole and not re.fullmatch(rb"(\S+(\t\d+){4,5}\r?\n)+", self.text)
        if self._ending not in (".bai", ".csi", ".tbi"):
            return self.is_empty_data
        if self.is_damaged or not self.text.startswith(region_indexes.MAGIC):
            return True
        return self.is_read_whole and region_indexes.is_cut(self.text)

    def _lacks_its_start(self) -> bool:
        """Says whether it starts within a FASTA record, or like no text, no packing and no other format."""
        if self._ending in _FASTA and re.match(rb"([A-Za-z]+\r?\n)+>", self.text):
            return True
        has_a_format = self.path.suffix in (*_PACKED, *_TEXTS, ".cram", ".bcf")
        is_unknown = not (self.packing or self.kind or self.text.startswith(_OTHER_MAGIC) or self._is_tar)
        return has_a_format and is_unknown and bool(re.search(rb"[\0-\x08]", self.text[:512]))

    @property
    def _is_tar(self) -> bool:
        return self.text[257:262] == b"ustar"

    def _lacks_its_end(self) -> bool:
        """BGZF and CRAM 3 have a closing block. BigWig and bigBed end in the four bytes with which they start."""
        with suppress(OSError), self.path.open("rb") as stream:
            stream.seek(max(0, self.size - 40))
            if self.text.startswith(b"CRAM\x03"):
                return b"EOF" not in stream.read()
            if self.text.startswith(_BIG_VERSION_4):
                return not stream.read().endswith(self.text[:4])
            return self.packing == "bgzf" and not stream.read().endswith(_BGZF_END)
        return False

    def _fails_to_unpack(self) -> bool:
        """A file that is not compressed at all is not damaged: many programs read it whatever its name."""
        if not self.packing or self.is_read_whole or self.size > min(_MOST_GZIP_BYTES, self._reader.packed_left):
            return False
        self._reader.packed_left -= self.size
        try:
            with gzip.open(self.path) as stream:
                stream.seek(0, os.SEEK_END)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            return True
        except OSError:
            return False
        return False

    def _ends_within_a_record(self) -> bool:
        if self.kind not in (*_POSITION, *_HEADED) or not self.is_read_whole or self.text.endswith(b"\n"):
            return False
        rows = self._rows
        if not rows:
            return bool(self.lines) and not self.lines[-1].startswith(b"#CHROM")  # it ends within its header
        has_a_cut_number = self.kind == "bed" and _has_bad_intervals(rows[-1:]) and not _has_bad_intervals(rows[:-1])
        return len(rows) > 1 and (has_a_cut_number or len(rows[-1]) < min(map(len, rows[:-1])))

    def beside(self, path: str) -> "DataFile":
        """Returns another file, such as its index, from the same reader."""
        return self._reader.file_at(Path(path))

    @cached_property
    def belies_its_name(self) -> bool:
        """Says whether it does not start as its format must, as when a download saved a web page."""
        if self.kind == "page":
            return self._ending not in (".html", ".htm", ".xml", ".txt", "")
        if self.kind in _OF_AN_ENDING.values() and self.kind != _OF_AN_ENDING.get(self._ending, self.kind):
            return True
        head = self.text[:64].lstrip()
        return bool(head) and not head.startswith(_FIRST_BYTES.get(self._ending, b""))

    @property
    def belies_its_packing(self) -> bool:
        """Says whether it is compressed and not named so, or the reverse. Only some programs go by the content."""
        if self.text.startswith(_OTHER_MAGIC):
            return self.path.suffix in (*_TEXTS, ".gz", ".bed")
        if self.packing:
            return self.path.suffix in (*_TEXTS, ".bed")
        return self.path.suffix in _PACKED and self.size > 0

    @property
    def is_gff3(self) -> bool:
        """It differs from GTF only in how it writes a record's attributes."""
        return self.kind == "annotation" and bool(re.search(rb"\t(ID|Parent)=", self.text[:_HEAD_BYTES]))

    @property
    def is_gff_named_gtf(self) -> bool:
        return self._ending == ".gtf" and self.is_gff3

    @property
    def lacks_its_header(self) -> bool:
        """Says whether it holds SAM records with no header above them."""
        return self.kind == "alignments" and bool(self.lines) and not self.text.startswith(b"@")

    @cached_property
    def has_bad_intervals(self) -> bool:
        """Says whether it is a BED file that has no tabs, or with an interval that ends before it starts."""
        if self._ending != ".bed":
            return False
        if self.kind != "bed":
            return bool(re.match(rb'\S+?[ ,;"]+\d+[ ,;"]+\d+[\s,;"]', self.text))
        return _has_bad_intervals(self._rows)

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
        if self.kind == "sizes":
            return {name: int(length) for name, length in re.findall(rb"(?m)^(\S+)\t(\d+)\r?\n", self.text)}
        declared = _DECLARED_CONTIG.findall(self.text) if self.kind in _HEADED else []
        if declared or self.kind not in _POSITION:
            return {name: int(length or 0) for name, length in declared}
        return {row[0]: 0 for row in self._rows}

    @cached_property
    def has_only_a_header(self) -> bool:
        """Says whether it is a BAM, SAM, VCF or GTF file with no records."""
        if self._ending in _ANNOTATIONS:
            # A comment is never given back, or each # within one would double the search.
            return self.is_read_whole and bool(re.fullmatch(rb"(#.*\s*)++", self.text))
        if self.text.startswith(b"BAM\x01"):
            return self.is_read_whole and _end_of_bam_header(self.text) == len(self.text)
        has_a_header = self.kind in _HEADED and (self.text.startswith(b"@") or b"\n#CHROM" in self.text)
        return has_a_header and self.is_read_whole and bool(self.lines) and not self._rows

    @cached_property
    def packing(self) -> str:
        """Returns "bgzf", "gzip" or nothing. BGZF starts with gzip's mark, and has the field `BC`."""
        with suppress(OSError), self.path.open("rb") as stream:
            if (head := stream.read(len(_BGZF_END))).startswith(_GZIP):
                return "bgzf" if head.startswith(region_indexes.BLOCK_START) and head[12:14] == b"BC" else "gzip"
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


def _has_bad_intervals(rows: list[list[bytes]]) -> bool:
    """Some programs take a row with a start and no end."""
    try:
        return any(not 0 <= int(row[1]) <= int(row[:3][-1]) for row in rows)
    except (ValueError, IndexError):
        return True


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
