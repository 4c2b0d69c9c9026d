"""Every version of WDL, as people save it; text that is not WDL; and the stated limits."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wdl_texts import SIZED, cores, flow, job, jobs, task, value, wdl, write

from hpcsubmit import HpcsubmitError, lint_paths
from hpcsubmit.jobs.standalone import render_job
from hpcsubmit.wdl import disk, expansion, patterns

VERSIONS = {
    "draft-2": "task work { Int n = 3  Object? more  command { echo ${n} } runtime { cpu: n } }",
    "1.0": """version 1.0
        task work { input { Array[Int] ns = [3] } String text = "~{sep=',' ns}"  meta { owner: null }
        command { echo ~{text} } runtime { cpu: -(0 - ns[0]) } }""",
    "1.1": "version 1.1  task work { Int? no = None  command <<< echo 3~{no} >>> runtime { cpu: min(3, 4) } }",
    "1.2": """# A licence.\n\nversion 1.2
        task work { command <<< echo 3 >>> requirements { cpu: 2.5 } hints { inputs: input { a: hints { b: 1 } } } }""",
    "1.3": "version 1.3  task work { command <<< echo 3 >>> requirements { cpu: 3 } }",
    "development": "version development  task work { command <<< echo 3 >>> runtime { cpu: '3' } }",
}


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_is_read(version):
    found = job(write("main.wdl", VERSIONS[version]))
    assert (found.request.cpu.value, found.call.command(Path()).text) == (3, "echo 3\n")


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n"), ("utf-8", "\r")]
)
def test_a_file_gives_the_same_script_however_it_was_saved(hpcsubmit, encoding, newline):
    file = wdl(task("cpu: 2", command="    echo café \\\n      twice"))
    clean = hpcsubmit("render", file).out
    file.write_text(file.read_text(), encoding=encoding, newline=newline)
    assert hpcsubmit("render", file).out == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version 1.0\ntask t {\n  Int = 3", "main.wdl:3:7: syntax error: unexpected `=`"),
        ("version 1.0\ntask t { command <<< echo\n", "the file ends too soon"),
        ("version 2.0\n", "main.wdl:1:9: WDL version 2.0 is unknown"),
        ("version 1.2\nenum Colour { Red }", "`enum` came with WDL 1.3"),
        ("version 1.0\ntask t {\n\xa0 command {}\n}", "main.wdl:3:1: syntax error: unexpected no-break space"),
        ("version 1.3\nenum E { A = 1 + 1 }", "must be a literal"),
        ("struct S { Int a }", "the file has no `version` line"),
        ("version 1.0\nworkflow a {}\nworkflow b {}", "main.wdl:3:10: a file can hold only one workflow"),
        (f"version 1.0\n{SIZED}{SIZED}", "there are two tasks named `work`"),
        ("\x7fELF\0\0", "is not a text file"),
        ("", "has no task, and calls none"),
    ],
)
def test_what_is_not_wdl_gets_one_message_with_the_place(hpcsubmit, text, message):
    result = hpcsubmit("render", write("main.wdl", text), expect=2)
    assert message in result.err and result.err.count("error:") == 1 + ("syntax error" in result.err)
    assert not result.out


def test_a_missing_file_or_a_folder_is_named(hpcsubmit):
    assert "absent.wdl: cannot be read: No such file" in hpcsubmit("show", "absent.wdl", expect=2).err
    assert "Is a directory" in hpcsubmit("show", ".", expect=2).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (4 << 20), "larger than the limit of 4 MiB"),
        (task(f"cpu: {'!' * 600}true"), "an expression is nested more than 500 deep"),
        (task("", f"{'Array[' * 60}Int{']' * 60} x"), "a type is nested more than 50 deep"),
        (flow(f"{'if (true) {' * 60}{'}' * 60}"), "this `if` is nested more than 50 deep"),
        (task(f"cpu: {'9' * 500}"), "a number is too long"),
    ],
    ids=["size", "expression", "type", "section", "number"],
)
def test_a_file_past_a_limit_is_refused(text, message):
    with pytest.raises(HpcsubmitError, match=message):
        jobs(wdl(text))


def test_imports_stop_at_their_depth(hpcsubmit):
    for depth in range(103):
        wdl(f'import "f{depth + 1}.wdl"', SIZED, file=f"f{depth}.wdl")
    assert "f100.wdl:2:8: the import f101.wdl is more than 100 imports deep" in hpcsubmit("show", "f0.wdl").err


def test_sub_workflows_that_multiply_are_refused_without_being_unfolded(hpcsubmit):
    wdl(SIZED, flow("call work"), file="f0.wdl")
    for depth in range(1, 18):
        body = "call below.flow as a  call below.flow as b"
        wdl(f'import "f{depth - 1}.wdl" as below', flow(body), file=f"f{depth}.wdl")
    assert "more than 100,000 calls" in hpcsubmit("show", "f17.wdl", expect=2).err


def test_evaluation_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(expansion, "MAX_EVALUATIONS", 50)
    loops = "".join(f"scatter (i{n} in [1, 2]) {{" for n in range(20))
    body = f"{loops} call work {{ n = {' + '.join(f'i{n}' for n in range(20))} }} {'}' * 20}"
    with pytest.raises(HpcsubmitError, match="more than 50 calls and shards"):
        jobs(wdl(SIZED, flow(body)))


def chain(kind, first, step, length):
    """x0 is `first`, and each next is `step` with the one before for @."""
    steps = (f"{kind} x{n + 1} = {step.replace('@', f'x{n}')}" for n in range(length))
    return "\n".join([f"{kind} x0 = {first}", *steps])


@pytest.mark.parametrize(
    ("expression", "body"),
    [
        ("x40", chain("String", '"ab"', "@ + @", 40)),
        ("x40", chain("Array[Int]", "[1]", "flatten([@, @])", 40)),
        ("x40", chain("Object", "object { a: 1 }", "object { a: @, b: @ }", 40)),
        ('sep(" ", range(1000001))', ""),
        ("sep(x16, range(9999))", chain("String", '"ab"', "@ + @", 16)),
        ("prefix(x16, range(9999))", chain("String", '"ab"', "@ + @", 16)),
        ("size(x)", "Object x = object { again: x }"),
    ],
    ids=["text", "array", "shared", "range", "sep", "prefix", "size"],
)
def test_a_value_past_the_limit_is_unknown(monkeypatch, expression, body):
    monkeypatch.setattr(disk, "MAX_ITEMS", 1000)
    assert value(expression, body=body).unknown == "needs a value past the limit of 1,000,000 items or 64 MiB of text"


@pytest.mark.parametrize("pattern", ["(a{1000}){1000}", "((a{1000}){1000}){1000}"])
def test_a_pattern_past_the_limit_names_that_limit(pattern):
    reason = value(f'sub("a", "{pattern}", "")').unknown
    assert reason == "needs a regular expression past the limit of 100,000 repetitions"


def test_long_chains_are_followed_and_circles_are_not():
    assert value("x1000", body=chain("Int", "0", "@ + 1", 1000)).value == 1000
    assert "defined in terms of itself" in value("a", body="Int a = b  Int b = a").unknown
    assert "circular" in value("a[0]", body="Array[Int] a = [a[0]]").unknown


def test_a_pattern_that_would_take_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "REGEX_SECONDS", 0.01)
    assert "timed out" in value(f'sub("{"a" * 60}!", "(a|aa)+$", "")').unknown


def test_a_scatter_over_too_large_a_value_is_refused_at_its_place():
    with pytest.raises(HpcsubmitError, match=r"main.wdl:\d+:3: this depends on a value that is too large"):
        cores(wdl(SIZED, flow("scatter (i in select_all(range(2000000))) { call work }")))


SAMPLE = """version 1.2
struct Shape { Int cores  Float? gib }
task work {
  input { Shape shape  Array[File] files = ["a"]  Map[String, Int] minutes = {"a": 1}  Boolean fast = false }
  Pair[Int, String] both = (length(files), sub(basename(files[0]), "a+", "b"))
  command <<< java -Xmx~{floor(task.memory / 2)} ~{sep=" " prefix("-i", files)} ~{write_json(shape)} ~{both.right} >>>
  output { File out = stdout()  Int n = both.left }
  requirements { cpu: shape.cores  memory: select_first([shape.gib, 2]) + " GB"  time_minutes: minutes["a"] gpu: fast }
}
workflow flow {
  input { Int? width  String mode = "a" }
  scatter (i in range(select_first([width, 2]))) { call work { shape = Shape { cores: i + 1 } } }
  if (defined(width) && mode == "b") { call work as last { shape = object { cores: work.n[0] }, files = work.out } }
}
"""
TOKENS = re.findall(r'"[^"]*"|\w+|\s+|.', SAMPLE)
WORDS = [index for index, token in enumerate(TOKENS) if re.match(r'["\w]', token) and index > 4]
STRANGERS = ["None", "[]", "{}", "-1", "0", "1e999", '""', "[[1]]", "(1, 2)", "true", "object {}", "x.y", "}", "\ud800"]


@given(st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(STRANGERS + TOKENS)), min_size=1, max_size=2))
def test_damaged_wdl_gives_scripts_or_a_message(changes):
    text = "".join(dict(changes).get(index, token) for index, token in enumerate(TOKENS))
    Path("main.wdl").write_bytes(text.encode(errors="replace"))
    assert all(finding.message and finding.place.file == "main.wdl" for finding in lint_paths("main.wdl"))
    try:
        assert all(render_job(each).script.startswith("#!/bin/bash\n") for each in jobs("main.wdl"))
    except HpcsubmitError as error:
        assert error.place.file == "main.wdl"


@given(st.text(st.sampled_from("task workflow{}<>~$\"'\\#\n1.=:["), max_size=40))
def test_noise_is_read_or_refused_with_a_line(text):
    findings = lint_paths(write("main.wdl", f"version 1.0\ntask t {{ command <<< {text}"))
    assert all(finding.rule == "unreadable-wdl" and finding.place.line for finding in findings)
