"""Causes that a job's inputs and command prove, when its program's words are in no table."""

import gzip
import os
import re
import struct
from pathlib import Path

import pytest
from drive import write
from left_folders import cromwell_job

from hpcsubmit.diagnose.verdict import diagnose

UNKNOWN = "unknown-failure"
VCF = "##fileformat=VCFv4.2\n##contig=<ID=chr1,length=8>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
FASTA, BED, TABLE = ">chr1\nACGTACGT\n", "chr1\t1\t5\n", "id,a\nx,1\n"
BAI, BIGWIG = b"BAI\1" + bytes(4), bytes.fromhex("26fc8f880400")
GFF3 = "chr1\ts\texon\t1\t5\t.\t+\t.\tID=a\n"


def fastq(*names):
    return "".join(f"@{name}\nACGT\n+\nIIII\n" for name in names)


def vcf(*positions):
    return VCF + "".join(f"chr1\t{position}\t.\tA\tC\t.\t.\t.\n" for position in positions)


def bam(*positions):
    header = b"@SQ\tSN:chr1\tLN:8\n"
    contigs = struct.pack("<II", 1, 5) + b"chr1\0" + struct.pack("<I", 8)
    reads = b"".join(struct.pack("<Iii", 8, 0, position) for position in positions)
    return gzip.compress(b"BAM\1" + struct.pack("<I", len(header)) + header + contigs + reads)


def finding_of(said, files, command="tool", rc=1):
    cromwell_job(rc=rc, stderr=f"{said}\n", script=f"{command}\n")
    for name, content in files.items():
        write(f"run/call-t/inputs/1/{name}", "").write_bytes(content.encode() if isinstance(content, str) else content)
    (finding,) = diagnose(Path("run")).findings
    return finding


@pytest.mark.parametrize(
    ("said", "files", "rule"),
    [
        ("no luck", {"a.fq": fastq("a", "b")[:-8]}, "input-corrupt"),
        ("no luck", {"a.fq": fastq("a", "b")[:-2]}, "input-corrupt"),
        ("no luck", {"a.fq": fastq("a") + "@b\n\n+\n\n"}, UNKNOWN),
        ("no luck", {"a.fq.gz": gzip.compress(b"")}, "input-corrupt"),
        ("no luck", {"a.vcf": vcf(1, 2)[:-7]}, "input-corrupt"),
        ("no luck", {"a.vcf": vcf(1, 2)[:-1]}, UNKNOWN),
        ("no luck", {"a.cram": b"CRAM\3\0" + bytes(99)}, "input-corrupt"),
        ("no luck", {"a.cram": b"CRAM\3\0" + bytes(99) + b"\xe0EOF" + bytes(25)}, UNKNOWN),
        ("Error: invalid FASTQ record", {"a.fq": fastq("a", "b")[:-8]}, "input-corrupt"),
        ("IndexError: list index out of range", {"a.bed": ""}, "input-corrupt"),
        ("KeyError: 'chr1'", {"a.fa": ">NC_1\nACGT\n", "b.bed": BED}, "contigs-differ"),
        ("RuntimeError: no luck with a.bed", {"a.bed": ""}, "input-corrupt"),
        ("no luck", {"a.bw": BIGWIG + bytes(99)}, "input-corrupt"),
        ("no luck", {"a.bw": BIGWIG + bytes(99) + BIGWIG[:4]}, UNKNOWN),
        ("Error: it does not contain a 'gene_id' attribute", {"a.gff3": GFF3}, "input-format"),
        ("no luck", {"a.tar.gz": "<html>\n"}, "input-format"),
        ("no luck", {"a.bed": "chr1\t9\t5\n"}, "input-format"),
        ("no luck", {"a.bed": "chr1 5 9\n"}, "input-format"),
        ("no luck", {"a.bed": b"\x6c\x1b\x01"}, UNKNOWN),
        ("Error: gzopen gave up", {"a.fa.gz": FASTA}, "input-format"),
        ("Error: odd field", {"a.csv": TABLE + "y\n"}, "input-format"),
        ("Error: odd field", {"a.csv": TABLE}, UNKNOWN),
        ("Error: uneven sizes", {"a.fa": FASTA + ">b\nAC\n"}, "input-format"),
        ("Error: I want DNA", {"a.fa": ">a\nMEEPQ\n"}, "input-format"),
        ("Error: I want DNA", {"a.fa": FASTA}, UNKNOWN),
        ("Error: could not load the BAM", {"a.vcf": vcf(1)}, "input-format"),
        ("Error: could not load the BAM", {"a.bam": bam(1)}, UNKNOWN),
        ("Error: Error while loading sequence", {"a.bed": BED}, "input-format"),
        ("Error: Error while loading model", {"a.bed": BED}, UNKNOWN),
        ("Error: stuck at [chr1\t1\t5]", {"a.bed": BED}, "input-format"),
        ("no luck", {"1.fq": fastq("a/1", "b/1"), "2.fq": fastq("a/2")}, "pairs-differ"),
        ("no luck", {"1.fq": fastq("a/1", "b/1"), "2.fq": fastq("b/2", "a/2")}, "pairs-differ"),
        ("no luck", {"1.fq": fastq("a/1", "b/1"), "2.fq": fastq("a/2", "b/2")}, UNKNOWN),
        ("no luck", {"1.fq": fastq("a", "b"), "2.fq": fastq("c")}, UNKNOWN),
        ("Error, fewer reads in file specified with -1", {"1.fq": fastq("a", "b")[:-8]}, "input-corrupt"),
        ("Failed to load .gzi index: a.fa.gz.gzi", {"a.fa.gz": gzip.compress(FASTA.encode())}, "input-format"),
        (
            "Error: could not any valid reference transcripts in a.gtf (invalid GTF/GFF file?)",
            {"a.gtf": ""},
            "input-corrupt",
        ),
        ("Error: odd pair", {"1.fq": fastq("a", "b"), "2.fq": fastq("c")}, "pairs-differ"),
        ("Error: premature end", {"1.fq": fastq("a", "b"), "2.fq": fastq("a")}, "pairs-differ"),
        ("no luck", {"a.fa": ">chr1\nACGT\n", "a.bam": bam(1)}, "contigs-differ"),
        ("no luck", {"a.fa": FASTA, "a.bam": bam(1), "a.vcf": vcf(1)}, UNKNOWN),
        ("no luck", {"a.fa": ">chr1\nACGT\n", "a.vcf": vcf(1), "a.over.chain": "chain"}, UNKNOWN),
        ("no luck", {"a.bed": f"browser hide all\n{BED}"}, UNKNOWN),
        ("no luck", {"a.fa": FASTA, "b.fa": ">1\nAC\n"}, UNKNOWN),
        ("Error: odd contig", {"a.fa": ">NC_1\nACGT\n", "a.bed": BED}, "contigs-differ"),
        ("no luck", {"a.vcf": vcf(5, 2)}, "input-unsorted"),
        ("no luck", {"a.bam": bam(5, 2)}, UNKNOWN),
        ("Error: 2 is below the previous", {"a.bam": bam(5, 2)}, "input-unsorted"),
        ("Error: 2 is below the previous", {"a.bam": bam(2, 5)}, UNKNOWN),
        ("Error: index trouble", {"a.bam": bam(1)}, "index-missing"),
        ("Error: index trouble", {"a.bam": bam(1), "a.bai": BAI}, UNKNOWN),
        ("IndexError: list index out of range", {"a.bam": bam(1)}, UNKNOWN),
        ("Error: trouble in /data/index/a", {"a.bam": bam(1)}, UNKNOWN),
        ("Error: could not load the index", {"a.bam": bam(1), "a.bai": "junk"}, "input-corrupt"),
        ("Error: could not load the index", {"a.bam": bam(1), "a.bai": b"BAI\1\2\0\0\0"}, "input-corrupt"),
        ("Error: could not load the index", {"a.bam": bam(1)[:-9]}, "input-corrupt"),
        ("no luck", {"a.bam": bam(1), "a.bai": "junk"}, UNKNOWN),
        ("no luck", {"a.fa": FASTA, "a.crai": gzip.compress(b"0\t1\t8\t9\n")}, UNKNOWN),
        ("Error: a.bed is truncated", {"a.bed": BED}, "input-format"),
        ("Error: a.csv is truncated", {"a.csv": TABLE}, "input-corrupt"),
        ("> chr1\t1\t5", {"a.bed": BED}, UNKNOWN),
        ("Error: odd label", {"a.fa": FASTA * 2}, "duplicate-names"),
        ("no luck", {"a.fa": FASTA * 2}, UNKNOWN),
        ("no luck", {"a.bam": bam(), "a.fa": FASTA}, "too-little-data"),
        ("no luck", {"a.vcf": vcf()}, "too-little-data"),
        ("no luck", {"a.vcf": vcf(), "a.bam": bam(1)}, UNKNOWN),
    ],
)
def test_what_the_inputs_prove(said, files, rule):
    finding = finding_of(said, files)
    assert finding.rule == rule
    assert any(name in finding.message for name in files) == (rule != UNKNOWN)


def test_an_index_that_is_older_than_its_file():
    assert finding_of("Error: bad offset", {"a.bam": bam(1), "a.bai": BAI}).rule == UNKNOWN
    os.utime("run/call-t/inputs/1/a.bai", (1, 1))
    assert finding_of("Error: bad offset", {}).rule == "index-stale"
    assert finding_of("Error reading BGZF block starting from offset 7: wrong BGZF magic", {}).rule == "index-stale"
    assert finding_of("no luck", {}).rule == UNKNOWN


def test_inputs_are_not_blamed_for_a_kill():
    assert finding_of("working", {"a.fq": ""}, rc=137).rule == UNKNOWN


def test_the_start_of_a_large_file_is_not_taken_for_all_of_it():
    files = {f"{mate}.fq": "".join(fastq(f"r{n}{' long' * 9 * mate}") for n in range(80_000)) for mate in (1, 2)}
    assert finding_of("no luck", files).rule == UNKNOWN


@pytest.mark.parametrize(
    ("command", "said", "rule"),
    [
        ("tool --fast", "Error: what is --fast? It is unknown to me", "option-unknown"),
        ("tool -r 1:1-5", 'tool: cannot parse region "1:1-5"', "contigs-differ"),
        ("tool -r chr1:5-1", 'tool: cannot parse region "chr1:5-1"', "wrong-arguments"),
        ("tool 4G", "ValueError: could not convert string to float: '4G'", "wrong-arguments"),
        ("tool x", "ValueError: could not convert string to float: 'x'", "input-format"),
        ("Rscript -e 'x<-1'", "Error in colSums(x) : 'x' must be numeric", UNKNOWN),
        ("tool --cpu x", "Option --cpu takes integer arg\nUsage: tool\n  -a  a\n  -b  b\n  -c  c", "wrong-arguments"),
        ("tool --slow", "Error: what is --fast? It is unknown to me", UNKNOWN),
        ("tool --fast", "tool: no --fast here\nUsage: tool\n  -a  a\n  -b  b\n  --slow  c", "option-unknown"),
        ("tool --fast", "tool: no --fast here\nUsage: tool\n  -a  a\n  -b  b\n  --fast  c", "wrong-arguments"),
        ("tool -e Eco9", "Error: unknown enzyme 'Eco9'", "wrong-arguments"),
        ("tool -t 5", "Error: it broke. You should try -t", UNKNOWN),
        ("tool -m GTRX", "ERROR: File not found GTRX", "wrong-arguments"),
        ("tool -i 20", "tool: the given value '20' is not in the interval [50:100]", "wrong-arguments"),
        ("tool -l many", "tool: the given value 'many' cannot be casted to integer", "wrong-arguments"),
        ("tool -q phred64", "Unknown quality type 'phred64'.", "wrong-arguments"),
        ("tool -o o.tsv", "tool: 'o.tsv' does not have one of the valid file extensions", "wrong-arguments"),
        ("tool -i a.csv", "tool: 'a.csv' does not have one of the valid file extensions", "input-format"),
        ("tool -threads 2", 'Invalid command line option "threads"', "option-unknown"),
        ("tool --by gene", "KeyError: 'gene'", "name-not-in-input"),
        ("tool --by id", "KeyError: 'id'", UNKNOWN),
        ("tool", "KeyError: 'gene'", UNKNOWN),
        ("tool -r chr2", "KeyError: 'chr2'", "contigs-differ"),
        ("tool --vcf ../inputs/1/a.bed", "no luck", "input-format"),
        ("tool --bed ../inputs/1/a.bed", "no luck", UNKNOWN),
        ("tool -i b.fa -o c.fa", "Error: failed to open the sequences", "file-missing"),
        ("tool -o c.fa", "Error: failed to open the sequences", UNKNOWN),
        ("first -o b.fa; tool -i b.fa", "Error: failed to open the sequences", UNKNOWN),
        ("cd sub; tool -i b.fa", "Error: failed to open the sequences", UNKNOWN),
        ("tool -i b.fa", "no luck", UNKNOWN),
        (
            "tool --ref b.vcf.gz",
            "Error: could not load the index\nError: could not stat reference file",
            "file-missing",
        ),
        ("tool --mode unknown --fast", "Error: tool --mode unknown --fast", UNKNOWN),
    ],
)
def test_what_the_complaint_repeats_of_the_command(command, said, rule):
    assert finding_of(said, {"a.csv": TABLE, "a.bed": BED}, command).rule == rule


@pytest.mark.parametrize(
    ("reads", "rule"), [(fastq("a"), UNKNOWN), (fastq("a", "b")[:-8], "input-corrupt")], ids=["whole", "cut"]
)
def test_a_pipe_that_ends_early_blames_no_input_that_is_whole(reads, rule):
    finding = finding_of("samtools sort: truncated file. Aborting", {"a.fq": reads}, "aligner a.fq | samtools sort")
    assert finding.rule == rule


@pytest.mark.parametrize(
    ("name", "content", "before", "rule"),
    [
        ("genes.idx", bytes(100), "", UNKNOWN),
        ("genes.idx", bytes(100), "ulimit -v 900000;", "out-of-memory"),
        ("genes.idx", bytes(30 << 20), "", "out-of-memory"),
        ("matrix.npy", bytes(100), "", "out-of-memory"),
    ],
    ids=["a small index", "a limit of its own", "a large index", "no index"],
)
def test_a_small_index_casts_doubt_on_a_lack_of_memory(hpcsubmit, name, content, before, rule):
    Path(name).write_bytes(content)
    command = f"{before} test -s ~{{index}}; echo '  what():  std::bad_alloc' >&2; exit 134"
    text = f'task t {{ input {{ File index }} command <<< {command} >>> runtime {{ memory: "200 MiB" }} }}'
    words = "--scheduler", "local", "--retries", "0", "--wait", "--dir", "run"
    hpcsubmit("submit", write("t.wdl", f"version 1.0\n{text}"), f"index={name}", *words, expect=1)
    (finding,) = diagnose(Path("run")).findings
    assert finding.rule == rule and (name in finding.help) == (rule == UNKNOWN)


def test_a_log_that_quotes_cromwells_metadata_is_read_as_a_log():
    text = '"executionStatus": "Failed",\n"workflowName": "w",\n"calls": {\nbash: bwa: command not found\n'
    assert [each.rule for each in diagnose(Path(write("job.log", text))).findings] == ["command-not-found"]


LARGE = FASTA + "ACGTACGT\n" * 500_000


@pytest.mark.parametrize(
    ("said", "files", "rule"),
    [
        ("Sequence dictionaries are not the same size", {"a.fa": FASTA, "b.interval_list": "@HD\tV"}, "input-corrupt"),
        ("Sequence dictionaries are not the same size (2, 0)", {"a.fa": LARGE}, "contigs-differ"),
        ("Sequence dictionaries are not the same size (2, 0)", {}, "contigs-differ"),
        ("[faidx] Failed to fetch sequence in chr1:1-5", {"a.fa": FASTA}, UNKNOWN),
        ("[faidx] Failed to fetch sequence in chr7:1-5", {"a.fa": FASTA}, "contigs-differ"),
        ("[faidx] Failed to fetch sequence in chr1:1-5", {"a.fa": FASTA, "a.fa.fai": ""}, "input-corrupt"),
        ("unable to find FASTA index entry for 'chr1'", {"a.fa": "", "a.bam": bam(1)}, "input-corrupt"),
        ('[mem_sam_pe] paired reads have different names: "", "a"', {"a.fq": fastq("a"), "b.bed": BED}, UNKNOWN),
        ("paired reads have different names", {"a.fq": fastq("a"), "b.fq": fastq("b")}, "pairs-differ"),
        ("Exception: File is empty (rep1.idr0.05.narrowPeak.gz). Help:", {}, "too-little-data"),
        ("Error: the file hits.tsv is empty", {"a.fa": FASTA}, UNKNOWN),
        ("[E::hts_hopen] Failed to open file a.bam.bai", {"a.bam.bai": BAI}, UNKNOWN),
        ("Error: the file a.tsv is empty", {"a.tsv": ""}, "input-corrupt"),
        ("Error: incompatible indices. Found version 9, expected version 10", {"a.idx": "\t"}, "index-stale"),
        ("Error: incompatible indices. Found version 347232845, expected version 10", {"a.fa": FASTA}, UNKNOWN),
        ("Error: Failed to open /no/a.vcf.gz. (--vcf expects a complete\nfilename; did you forget it?)", {}, UNKNOWN),
    ],
)  # fmt: skip
def test_a_cause_that_small_inputs_do_not_bear_out_is_left_open(said, files, rule):
    assert finding_of(said, files, command="tool chr1:1-5 " + " ".join(re.findall(r"chr7\S*", said))).rule == rule


def test_a_program_that_is_named_by_a_relative_path_is_no_missing_file():
    said = "script: line 5: ./diamond: No such file or directory"
    assert finding_of(said, {}, command="./diamond blastx", rc=127).rule == "command-not-found"


@pytest.mark.parametrize(
    ("said", "command", "rc", "rule"),
    [
        ("tabix: error while loading libc.so.6: failed to map segment", "tabix a.vcf.gz", 127, UNKNOWN),
        ("bed targets file is not open", "caller -t targets.bed a.vcf.gz", 1, "file-missing"),
        ("ln: failed to access '/r/execution/*.bai': No such file or directory", "tool", 1, UNKNOWN),
        ("/bin/bash: /var/scratch/run.sh: Is a directory", "tool", 1, UNKNOWN),
        ("cat: results: Is a directory", "cat results", 1, "wrong-arguments"),
    ],
)
def test_a_healthy_input_is_not_blamed_for_a_word_in_passing(said, command, rc, rule):
    assert finding_of(said, {"a.vcf.gz": gzip.compress(vcf(1).encode())}, command=command, rc=rc).rule == rule


@pytest.mark.parametrize(("prefix", "rule"), [("s1", "file-missing"), ("/results/s1", UNKNOWN)])
def test_a_file_that_is_named_without_its_folder_is_not_sought_in_the_working_one(prefix, rule):
    assert finding_of("Error: error opening s1.regions.bed.gz", {}, f"tool {prefix}").rule == rule
