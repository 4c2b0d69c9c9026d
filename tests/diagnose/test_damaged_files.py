"""What is wrong inside an input or its index, whatever the program calls it."""

import gzip
import os
import re
import struct
import zlib
from pathlib import Path

import pytest
from drive import task, wdl, write
from test_proofs import BED, FASTA, UNKNOWN, bam, fastq, finding_of, vcf

from hpcsubmit.diagnose.data_files import FileReader
from hpcsubmit.diagnose.verdict import diagnose

GTF = 'chr1\ts\texon\t1\t5\t.\t+\t.\tgene_id "a";\n'
SAM = "r\t0\tchr1\t1\t60\t4M\t*\t0\t0\tACGT\tIIII\n"
HEADER = "@SQ\tSN:chr1\tLN:8\n"
INTERVAL, FAI = "chr1\t1\t5\t+\t.\n", "chr1\t8\t6\t8\t9\n"
FEWER = "Error, fewer reads in file specified with -1 than in file specified with -2"


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.gtf", GTF * 2 + GTF.replace("\t5\t", "\tx#5\t") + GTF, 3),
        ("a.gtf", GTF * 2 + GTF[:-3] + "\n" + GTF, 3),
        ("a.gtf", GTF * 3 + GTF[:14] + GTF, 4),
        ("a.bed", BED * 3 + "chr1\t1,2e5\t9\n", 4),
        ("a.vcf", vcf(1, 2, 3) + "chr1\t4\t.\tchr1\t5\t.\tA\tC\t.\t.\t.\n", 7),
        ("a.sam", HEADER + SAM * 3 + SAM.replace("IIII", "II"), 5),
        ("a.interval_list", HEADER + INTERVAL * 3 + INTERVAL.replace("5", "?"), 5),
        ("a.fq", fastq(*"abcdefghijkl") + "@m\nAC\n@n\nAC\n", 49),
        ("a.fa", FASTA + "ACGT\n" * 30 + "AC\2T\n", 33),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_a_broken_record_among_sound_ones_is_damage_and_its_line_is_named(name, content, line):
    finding = finding_of("Error: invalid file format", {name: content})
    assert finding.rule == "input-corrupt" and finding.message.endswith(f"line {line} of run/call-t/inputs/1/{name}")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gff3", "##sequence-region chr1 1 8\n" * 200 + GTF),
        ("a.gff3", GTF * 9 + ">chr1\nACGT\n"),
        ("a.bed", BED * 3 + "chr1\t7\n"),
        ("a.bed", BED * 3 + "chr1\t1\t5\tname\n"),
        ("a.txt", "rs1\t1\t5\tA\n" * 3 + "rs2\tY\t5\tA\n"),
        ("a.sam", HEADER + SAM * 3 + SAM.replace("IIII", "*")),
        ("a.fq", gzip.compress(fastq("a").encode())),
        ("a.fa.gz", FASTA),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_what_some_programs_take_is_not_blamed_for_any_failure(name, content):
    assert finding_of("no luck", {name: content}).rule == UNKNOWN


@pytest.mark.parametrize(
    ("said", "files", "rule", "named"),
    [
        (FEWER, {"1.fq.gz": fastq("a"), "2.fq": fastq("a")}, "input-format", "1.fq.gz"),
        (FEWER, {"1.fq": fastq("a"), "2.fq": gzip.compress(fastq("a").encode())}, "input-format", "2.fq"),
        (FEWER, {"1.fq.gz": fastq("a"), "2.fq": fastq("a", "b")}, "pairs-differ", "2.fq"),
        ("Reads are improperly paired", {"a.fq": fastq("a/1", "a/2", "b/2", "c/1")}, "pairs-differ", "a.fq"),
        ("ERROR: Unable to find chromosome 'chr1' in the SAM header.", {"a.sam": SAM}, "input-format", "a.sam"),
        ("ERROR: no such attribute", {"a.gtf": GTF.replace('gene_id "a"', "ID=a")}, "input-format", "a.gtf"),
        ("samtools index: no luck", {"a.bam": gzip.compress(fastq("a").encode())}, "input-format", "a.bam"),
        ("samtools index: no luck", {"a.bam": bam(1)}, UNKNOWN, ""),
        ("no luck", {"a.bam": bytes(4) + bam(1)[4:]}, "input-corrupt", "a.bam"),
        ("no luck", {"a.fa": "ACGT\n" + FASTA}, "input-corrupt", "a.fa"),
        ("no luck", {"a.fa": FASTA[:-3], "a.bam": bam(1)}, "input-corrupt", "a.fa"),
        ("no luck", {"a.gtf": "#!build 38\n"}, "too-little-data", "a.gtf"),
        ("no luck", {"a.sizes": "1\t800\n", "a.bed": BED}, "contigs-differ", "a.sizes"),
        ("Error: Line 1 has fewer tokens than expected", {"a.fam": "S1 S1 0 "}, "input-corrupt", "a.fam"),
        ("Error: incompatible indices. Found version 0, expected version 10", {"a.idx": ""}, "input-corrupt", "a.idx"),
        ("Error: no such contig", {"a.fa": FASTA + ">b\nAC\n", "a.fa.fai": FAI}, "index-stale", "a.fa"),
        ("cp: cannot stat 'qc/*.html': No such file or directory", {"a.fq": fastq("a")[:-3]}, "input-corrupt", "a.fq"),
        ("cp: cannot stat 'qc/*.html': No such file or directory", {"a.fq": fastq("a")}, "file-missing", ""),
    ],
    ids=lambda value: str(value)[-20:],
)  # fmt: skip
def test_the_files_overrule_a_cause_that_they_do_not_show(said, files, rule, named):
    finding = finding_of(said, files)
    assert finding.rule == rule and finding.message.endswith(named)


def block(data):
    packed = zlib.compress(data, wbits=-15)
    heading = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(packed) + 25)
    return heading + packed + struct.pack("<II", zlib.crc32(data), len(data))


def index_to(ending, place):
    chunk = struct.pack("<IQQ", 1, 0, place << 16)
    if ending == "csi":
        return gzip.compress(b"CSI\1" + struct.pack("<6IQ", 14, 5, 0, 1, 1, 4681, 0) + chunk)
    contig = struct.pack("<II", 1, 4681) + chunk + bytes(4)
    if ending == "tbi":
        return gzip.compress(b"TBI\1" + struct.pack("<8I", 1, 2, 1, 2, 0, 35, 0, 5) + b"chr1\0" + contig)
    return b"BAI\1" + struct.pack("<I", 1) + contig


@pytest.mark.parametrize(("name", "ending"), [("a.bam", "bai"), ("a.bam", "csi"), ("a.vcf.gz", "tbi")])
@pytest.mark.parametrize(("shift", "rule"), [(0, "heap-too-small"), (3, "index-stale")])
def test_an_index_that_points_at_no_block_is_of_another_file(name, ending, shift, rule):
    records = block(gzip.decompress(bam(1)) if name == "a.bam" else vcf(1).encode())
    files = {name: records + block(b""), f"{name}.{ending}": index_to(ending, len(records) + shift)}
    assert finding_of("java.lang.OutOfMemoryError: Java heap space", files).rule == rule


def test_an_input_that_nobody_may_read():
    assert finding_of("Error: invalid file format", {"a.gtf": GTF}).rule == "input-format"
    Path("run/call-t/inputs/1/a.gtf").chmod(0)
    (finding,) = diagnose(Path("run")).findings
    assert finding.rule == "permission-denied" and finding.message.endswith("a.gtf")


@pytest.mark.parametrize(("limit", "rule"), [("50000", "out-of-memory"), ("16000000", UNKNOWN)])
def test_a_crash_under_the_commands_own_limit_on_memory(limit, rule):
    said = "script: line 2: 71 Segmentation fault tool"
    assert finding_of(said, {}, f"ulimit -v {limit}\ntool", rc=139).rule == rule


@pytest.mark.parametrize(("limit", "rule"), [("50000", UNKNOWN), ("16000000", "input-unsorted")])
def test_a_starved_program_is_not_believed_about_its_input(limit, rule):
    assert finding_of("Error: the input is not sorted", {"a.bed": BED}, f"ulimit -v {limit}\ntool").rule == rule


@pytest.mark.parametrize(("mode", "rule"), [(0o555, "permission-denied"), (0o755, UNKNOWN)])
def test_a_folder_that_nobody_may_write_to(mode, rule):
    folder = Path("results").absolute()
    folder.mkdir(mode)
    assert finding_of("Error: Could not open output file a.sam", {}, f"cd {folder}\ntool -S a.sam").rule == rule


def test_a_file_that_a_program_on_the_host_cannot_open_is_not_out_of_its_sight():
    said = f"ERROR: could not open BAM file: {Path('run/call-t/inputs/1/a.bam').absolute()}"
    assert finding_of(said, {"a.bam": HEADER + SAM}).rule != "path-not-visible"


@pytest.mark.parametrize(
    ("limit", "attempts", "is_blamed"),
    [
        ("ulimit -v 102400", 1, True),
        ("most=102400; ulimit -S -d $most", 1, True),
        ("ulimit -v 64000000", 2, False),
        ("# ulimit -v 102400", 2, False),
        ("if false; then ulimit -v 102400; fi", 2, False),
    ],
)
def test_a_command_that_limits_itself_gets_no_more_memory(hpcsubmit, limit, attempts, is_blamed):
    command = f"{limit}\necho '  what():  std::bad_alloc' >&2; exit 1"
    words = "--scheduler", "local", "--retries", "1", "--wait", "--dir", "run"
    hpcsubmit("submit", wdl(task(command, 'memory: "500 MiB"')), *words, expect=1)
    (finding,) = diagnose(Path("run")).findings
    assert finding.rule == "out-of-memory" and len(list(Path("run").rglob("rc"))) == attempts
    assert ("`ulimit` of 100 MiB" in finding.message) == is_blamed and bool(finding.override) != is_blamed


def test_an_index_that_shards_share_is_read_once():
    reader = FileReader()
    data, index = write("a.bam", HEADER), write("a.bam.bai", "BAI")
    os.link(index, write("shard/other", "").with_name("a.bam.bai"))
    assert reader.file_at(Path(data)).beside(str(index)) is reader.file_at(Path("shard/a.bam.bai"))


@pytest.mark.parametrize(
    ("said", "files", "named"),
    [
        ("Error reading a.fa.ann : Unexpected end of file", {"a.fa": FASTA, "a.fa.ann": ""}, ["a.fa.ann"]),
        ("Error reading a.fa.ann : Unexpected end of file", {"a.fa": FASTA}, []),
        ("Error: chromosome 1 does not exist in a.fa", {"a.fa": FASTA, "b.bed": "1\t1\t5\n"}, ["a.fa", "b.bed"]),
        ("Error: .bim file has a split chromosome.", {"a.bed": b"\x6c\x1b\x01", "a.bim": "1 a 0 1 A C\n"}, []),
        ("Error: could not find the index\nCommand: tool a.fa", {"a.fa": FASTA, "db.tar": "db" + "\0" * 9}, []),
        (
            "Error: the input is not sorted\nscript: line 1: 7 Aborted tool a.gtf $b",
            {"a.gtf": GTF.replace("1\t5", "3\t5") + GTF, "b.bam": bam(5, 2)},
            ["b.bam"],
        ),
    ],
)
def test_no_sound_file_is_named(said, files, named):
    assert re.findall(r"inputs/1/([\w.]+)", finding_of(said, files).message) == named


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ("Bad output 't.a': Failed to read_json: No such key", "could not evaluate"),
        ("Bad output 't.a': java.io.FileNotFoundException: a.txt", "does not exist|could not be read"),
        ("Could not process output, file not found: /r/execution/glob-f085/a.txt", "glob.. matched a file"),
        ("Workflow input processing failed:\nerror in opening zip file", "zip file of the imports"),
    ],
)
def test_an_engines_reason_chooses_the_message(said, words):
    assert re.search(words, finding_of(said, {}).message)
