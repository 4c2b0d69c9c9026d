"""The wordings that many programs share: what they name, and what they must leave alone."""

import tomllib
from pathlib import Path

import pytest
from drive import write

from hpcsubmit.failures import best_match

WORDINGS = tomllib.loads(Path(__file__).with_name("wordings.toml").read_text())


def cause_of(*logs):
    match = best_match([Path(write(f"log{n}", f"{text}\n")) for n, text in enumerate(logs)])
    return match and match.signature.rule


@pytest.mark.parametrize("rule", WORDINGS)
def test_lines_of_real_programs(rule):
    assert {line: cause_of(line) for line in WORDINGS[rule]} == dict.fromkeys(WORDINGS[rule], rule)


@pytest.mark.parametrize(
    ("log", "rule"),
    [
        ("ERROR: Duplicated sequence name s1\nERROR: Please rename sequences listed above!", "duplicate-names"),
        ("ERROR: step 2 failed\nin round 1\nof 3\nYou must provide the log when you report this", None),
        ("Fatal Error:\ninvalid clstr threshold, should >=0.8\nProgram halted !!", "wrong-arguments"),
        ("Error: could not find file a.bam\nError: you must specify an input", "file-missing"),
        ("MemoryError\nError: no reads were found in the input", "out-of-memory"),
        ("tool: out of memory\nscript: line 3: 71 Killed tool", "out-of-memory"),
        ("FATAL:   container creation failed\nError: exit code 137", "container-start-failed"),
        ("Error: tool exited with exit code 1", None),
        ("KeyError: 'truncated'", None),
        ("java.lang.Exception: No such field 'a'\n\tat htsjdk.A.b(A.java:1)", "name-not-in-input"),
        ("java.lang.Exception: No such field 'a'\n\tat scala.A.b(A.scala:1)\n\tat wom.A.b(A.scala:1)", None),
        ("[error] WorkflowManagerActor: Could not find outputs for call a at index 2", None),
        ('"message": "Error: No inputs were provided"', None),
        ('"message": "[First 3000 bytes]: Error: the input is not sorted"', "input-unsorted"),
        ("Error(s): Submitted input 'false' of type JsFalse is not a valid JSON object.", "engine-rejects"),
        ("Error: unsupported input path 'a/b' for task Id 7. Must start with '/'.", None),
        ("Required file output /cromwell_root/a.seg does not exist", "output-missing"),
        ("script: line 3: /usr/gitc/launch: No such file or directory", "command-not-found"),
        ("script: line 3: /opt/kits/a.bed: No such file or directory", "file-missing"),
        ("samblaster: Output           0 split reads to split.sam", None),
        ("[E::bcf_hdr_parse] Could not parse the header, sample line not found", "input-format"),
        ("RuntimeException: Property: '/data/GRCh38.genome' not found", None),
        ("ERROR  : Failed to resolve path to /var/mnt/container: No such file or directory", "container-start-failed"),
        ("ERROR: You must install squashfs-tools to build images\nERROR: pulling failed!", "mksquashfs-missing"),
        ("java.lang.OutOfMemoryError: Java heap space\nThis program ran out of memory.", "heap-too-small"),
        ("Evaluating a[0] failed: Failed to find index Success(WomInteger(0)) on array:", "expression-failed"),
        (
            "FATAL:   container creation failed: lstat /var/apptainer: no such file or directory",
            "container-start-failed",
        ),
        ("AttributeError: 'NoneType' object has no attribute 'group'", None),
        ('  File "<string>", line 1\n    print(a b)\nSyntaxError: invalid syntax', "command-broken"),
        ('  File "/opt/a.py", line 1\n    if (n := 1):\nSyntaxError: invalid syntax', "version-mismatch"),
        ("NameError: name 'args' is not defined", "program-bug"),
        ("NameError: name 'xrange' is not defined", "version-mismatch"),
        ("mv: cannot stat 'a': No such file or directory\nmake: *** [a.done] Error 1", "file-missing"),
        ('samtools view: failed to open "a.mmi" for reading: Exec format error', "input-format"),
        ("script: line 1: ./tool: cannot execute binary file: Exec format error", "wrong-architecture"),
        ("script: line 9: --threads: command not found", "command-broken"),
        ("    --limit <n>: the least length of a sequence (if its id has already been seen)", None),
        ("Error: unexpected end of input\nExecution halted", None),
        ("Error: the run mode is not known. Please specify a single .bam file", None),
        ("tool: unrecognized option '--genome'\nERROR: either --sample or --model should be set.", "option-unknown"),
        ("WARNING: no GPU found\nERROR: either --sample or --model should be set.", "wrong-arguments"),
        ("ERROR - genomes is not a valid file\nCRITICAL - Less than 2 input sequences provided", "file-missing"),
        ("Error, cmd: STAR died with ret 9 No such file or directory at Pipeliner.pm line 181.", "killed"),
        ("Error, cmd: STAR died with ret 256 No such file or directory at Pipeliner.pm line 181.", None),
        ("ERROR: ld.so: object 'a.so' cannot be preloaded (cannot open shared object file): ignored.", None),
        ("[tabix++] the index file is older than the vcf file. Please use '-f' to overwrite or reindex.", None),
        ("Error: Line 1 of t.csv has fewer tokens than expected.", "input-format"),
        ("ValueError: could not convert string to float: ''", None),
        ("cannot open file 'tmp_dir/peaks.narrowPeak': No such file or directory", None),
        ("failed: Message ends prematurely in segment table.", None),
        ("not all sequences are of the same lengths\ntool: a.cpp:41: Assertion `0' failed.", "input-format"),
        ("script: line 1: [: -gt: unary operator expected", "command-broken"),
        ("script: line 1: [: -gt: unary operator expected\nKeyError: 1", None),
        ("ValueError: --singularity ate up positional arguments (e.g. WDL, CWL).", "wrong-arguments"),
        ("Cannot hash file /data/a.bam because it can't be found", "input-missing"),
        ("Mismatching array sizes for zip function: 2 vs 3", "expression-failed"),
        ("invalid setting of runtime.memory, 4 GiBs", "engine-rejects"),
        ("FATAL:   exec /bin/tool failed: a shared library is likely missing in the image", "library-missing"),
        ("FATAL:   image targets 'arm64', cannot run on 'amd64'", "wrong-architecture"),
        ("htsjdk.samtools.SAMException: Unable to find entry for contig: 1", "contigs-differ"),
        ("htsjdk.samtools.SAMException: Requesting earlier reference sequence: 0 < 1", "input-unsorted"),
        ("htsjdk.samtools.SAMException: Exception creating temporary directory.", "tmpdir-missing"),
        ("a.size: No such file or directory\ntool: Error while opening reference file.", "file-missing"),
        ("Unable to check `singularity --version`; verify Singularity installation", "no-container-runtime"),
        ("Removed 12 duplicate sequences", None),
        ("0 + 0 with mate mapped to a different chr", None),
        ("--rm-dup: 0 duplicated IDs, 0 variants removed.", None),
        ("Reads not properly paired: 12 (0.1%)", None),
        ("WARNING: duplicate sample names found\nSegmentation fault", None),
        ("MSG: ERROR: Cache directory /vep not found\n" + "STACK Bio::VEP::run /opt/vep/a.pm:1\n" * 9, "file-missing"),
    ],
)
def test_advice_and_consequences_give_way(log, rule):
    assert cause_of(log) == rule


def test_an_error_that_is_written_to_both_streams_does_not_overrule_itself():
    last = "ERROR: Please rename sequences listed above!"
    assert cause_of(last, f"ERROR: Duplicated sequence name s1\n{last}") == "duplicate-names"
    assert cause_of("KeyError: 1", f"ERROR: Duplicated sequence name s1\n{last}") is None


@pytest.mark.parametrize(
    ("log", "rule"),
    [
        ("Unable to determine that job is alive, and /x/call-a/execution/rc does not exist.", None),
        ("IOException: Could not read from gs://b/call-x/rc: File not found", None),
        ("# insufficient memory for the Java Runtime Environment\n# Cannot create GC thread.", "thread-limit"),
        ("Failed to evaluate input 'disk' (reason 1 of 1): FileNotFoundException: /data/ref.fa", "input-missing"),
        ("docker: invalid reference format.", "image-pull-failed"),
        ("docker: failed to register layer: Error processing tar file: unexpected EOF.", "image-pull-failed"),
        ("AccessDeniedException: 403 a@b does not have storage.objects.create access", "permission-denied"),
        ("A USER ERROR has occurred: Number of read groups must be >= 1, but is 0", "read-group-missing"),
        ("IllegalStateException: The covariates table is missing ReadGroup a in RecalTable0", "name-not-in-input"),
        ("/usr/bin/env: \u2018python\\r\u2019: No such file or directory", "unrunnable-script"),
        ("BatchException: TooManyRequestsException", None),
        ("java.net.SocketException: Unexpected end of file from server", None),
        ("mktemp: failed to create directory via template 'cromwell-executions/a/tmp.X': No such", "path-not-visible"),
        ("slurm_load_jobs error: Invalid job id specified", None),
        ("srun: error: Unable to confirm allocation for job 1: Invalid job id specified", "inherited-variables"),
        ("runtime/cgo: pthread_create failed: Operation not permitted", None),
        ("HTTPError: 404 Client Error: Not Found for url: http://localhost:8000/api/workflows/v1/a", None),
        ("java.net.UnknownHostException: metadata.google.internal", None),
        ("ImportError: /lib/x.so: cannot allocate memory in static TLS block", None),
        ("Error: cannot allocate vector of size 134217728 Tb", None),
        ("Error: cannot allocate vector of size 134.2 Gb", "out-of-memory"),
        ("java.lang.NoClassDefFoundError: javax/xml/bind/JAXBException", "version-mismatch"),
        ("java.sql.SQLIntegrityConstraintViolationException: Duplicate entry 'a' for key 'b'", None),
        ("ERROR: (gcloud.storage.cp) The requested project foo was not found.", None),
    ],
)
def test_familiar_words_with_another_cause(log, rule):
    assert cause_of(log) == rule
