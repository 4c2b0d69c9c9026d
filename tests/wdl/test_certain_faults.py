"""What is certain to fail is an error at its place, and what an engine runs is not."""

import json

import pytest
from wdl_texts import flow, task, wdl, write

from hpcsubmit import lint_paths

SHARED = """struct Sample { String name  Int? depth }
task make { input { Int n = 1 }  Int private = 2  command <<< >>>
  output { Int count = read_int("n")  Array[File] files = glob("*") } }
"""


def errors(body, declared="", version="1.1", inputs=None):
    file = wdl(SHARED, flow(body, declared), version=version)
    given = None if inputs is None else write("in.json", json.dumps(inputs))
    return [each for each in lint_paths(file, inputs=given) if each.severity == "error"]


@pytest.mark.parametrize(
    ("body", "at", "message"),
    [
        ("Int n = nowhere", "nowhere", "`nowhere` is not defined"),
        ("scatter (i in [1]) { Int a = i }  Int b = i", "i", "`i` is not defined"),
        ("Int n = lenght([1])", "lenght", "did you mean `length`?"),
        ("Int n = length([1], 2)", "length([1], 2)", "takes 1 argument, not 2"),
        ("Int n = length(3)", "3", "length() needs an array"),
        ("Int n = (1, 2).first", "first", "has no member `first`"),
        ("Smple s = {}", "s", "did you mean `Sample`?"),
        ("Map[String] m = {}", "m", "is not a type"),
        ('Sample s = Sample { name: "a", dept: 3 }', "3", "did you mean `depth`?"),
        ("Sample s = Sample { depth: 3 }", "Sample { depth: 3 }", "needs a value for `name`"),
        ("Sample s = object { depth: 3 }", "object { depth: 3 }", "it has no `name`"),
        ("call make { input: m = 1 }", "m", "make has no input `m`"),
        ("call make { input: private = 1 }", "private", "outside the `input` section"),
        ("call make  Int n = make.counts", "counts", "did you mean `count`?"),
        ("call make  Int n = make", "make", "a call, not one of its outputs"),
        ("scatter (i in [1]) { call make }  Int n = make.count", "make.count", "this is of type Array[Int]"),
        ("call make after mak", "make", "no call `mak`"),
        ("call make  if (true) { call make }", "make", "used twice"),
        ("Int make = 1  call make  if (true) { call make }", "make", "the name `make` is used twice"),
        ("Int make = 1  call make  Int n = make.cuont", "cuont", "`make` has no output `cuont`"),
        ("Int make = make.count  call make { input: n = make }", "make", "depend on each other"),
        ("Int n = 7 / 2.0", "7 / 2.0", "use ceil()"),
        ("Boolean b = 1", "1", "this is of type Int"),
        ("scatter (i in 3) { Int n = i }", "3", "a scatter needs an array"),
        ("if (1) { Int n = 1 }", "1", "`if` needs a Boolean"),
        ('String s = "-i " + [1]', "[1]", "`+` needs a single value"),
        ("Int a = b  Int b = a", "a", "`a` and `b` depend on each other"),
        ("if (defined(n)) { Int n = 1 }", "n", "`n` depends on itself"),
        ("Int n = [1][1]", "[1][1]", "no item 1"),
        ("Array[Int]+ a = []", "a", "an empty array is not of type Array[Int]+"),
        ('Boolean b = "False"', "b", '"False" is not of type Boolean'),
        ("Int n = task.cpu", "task", "`task` cannot be used here"),
    ],
)
def test_a_fault_that_no_input_fixes(body, at, message):
    (found,) = errors(body)
    assert (found.rule, found.place.marked) == ("invalid-wdl", at)
    assert message in f"{found.message} {found.help}"


@pytest.mark.parametrize(
    "body",
    [
        "Int later = early + 1  Int early = 1",
        "if (flag) { Int n = 1 }  Int m = n",
        'Sample s = {"name": "a"}  Object o = s  Map[String, String] m = object { a: "b" }  String n = o.name',
        'Sample s = object { name: "a", extra: 1 }',
        'Int n = read_json("x").a[0].b  Float f = read_string("x")',
        "Array[Int] none = []  if (length(none) > 0) { Int n = none[0] }",
        'String s = [1, 2]  Array[String] a = [1, "a"]',
        'File? f = "a"  Float gib = size(select_first([f, []]), "GiB")',
        'Map[String, Int] m = {"a": 1}  Array[Pair[String, Int]] p = m  Int n = zip(m, flatten([m]))[0].left.right',
        "Int n = if true then 1 else 2.5",
        "Int twice = 1  Int twice = 2",
        "String s = '~{true='y' flag}'",
        'String s = sub("a", "b", "c",)',
        "/* call gone { input: a = 1 }\n */ Int n = 4 / 2 /* too */ * 3",
        "output { Boolean flag = flag }",
    ],
)
def test_what_an_engine_takes_is_no_error(body):
    assert errors(body, "Boolean flag", "1.0") == []


@pytest.mark.parametrize(
    "text",
    [
        "task MapReads { command {} output { Int n = 1 } } workflow w { call MapReads output { MapReads.* } }",
        "workflow w { Int n = 1 output { n } }",
        "String unused task t { command {} }",
        "version 1.0\ntask t { input { Boolean? b } command <<< tool ~{default=false b} >>> }",
        "version development-1.1\nworkflow w { Int n = min(1, 2) }",
    ],
)
def test_a_file_that_cromwell_runs_is_read(text):
    assert [each.message for each in lint_paths(write("a.wdl", text)) if each.severity != "note"] == []


def test_a_block_comment_in_a_command_or_a_string_is_text(hpcsubmit):
    file = write("a.wdl", 'version 1.0\ntask t { String s = "/* a */" command <<<~{s}/*/b*/ c>>> }')
    assert "/* a *//*/b*/ c" in hpcsubmit("render", file, "--scheduler", "slurm").out


def test_a_block_comment_may_stand_before_the_version(hpcsubmit):
    file = write("a.wdl", "/* a\nlicence */\nversion 1.0\ntask t { Int n = 7 command <<< echo ~{n} >>> }")
    assert "echo 7" in hpcsubmit("render", file, "--scheduler", "slurm").out


def test_a_command_needs_both_true_and_false():
    file = write("a.wdl", "version 1.0\ntask t { command <<< ~{true='y' 1 > 2} >>> }")
    assert ["must both be given" in each.message for each in lint_paths(file) if each.severity == "error"] == [True]


def test_each_fault_of_a_file_is_given_once():
    assert [each.place.marked for each in errors('Int a = 3.7  Int b = a  Int c = "four"')] == ["3.7", "c"]


def test_what_a_missing_import_may_define_is_not_judged():
    file = wdl('import "gone.wdl"', flow("call gone.work { input: a = 1 }  Gone g = work.out  Int n = g.size"))
    assert [(each.rule, each.severity) for each in lint_paths(file)] == [("unreadable-wdl", "warning")]


def test_an_edit_to_an_import_is_seen_through_the_cache():
    file = wdl('import "lib.wdl"', flow("call lib.work  Int n = work.count"))
    for name, rules in (("count", []), ("total", ["invalid-wdl"])):
        wdl(task(body=f"output {{ Int {name} = 1 }}"), file="lib.wdl")
        assert [each.rule for each in lint_paths(file) if each.severity == "error"] == rules


@pytest.mark.parametrize(
    ("body", "at", "message"),
    [
        ("Int n = numbers[2]", "numbers[2]", "no item 2 in an array of 2"),
        ("call make { input: n = select_first([unset]) }", "select_first([unset])", "only null"),
        ("call make { input: n = word }", "word", '"abc" is not of type Int'),
        ("Int n = unset", "n", "null is not of type Int"),
        ("if (unset > 1) { call make }", "unset > 1", "is given null"),
        ("scatter (i in numbers) { Int n = 1 / (i - 2) }", "1 / (i - 2", "by zero"),
        ("call make  scatter (f in make.files) { call make as each { input: n = word } }", "word", "not of type Int"),
        ("output { Int n = {'a': 1}[word] }", "{'a': 1}[word]", "no key 'abc'"),
    ],
)
def test_a_fault_of_these_inputs(body, at, message):
    declared = "Array[Int] numbers  String word  Int? unset"
    assert errors(body, declared) == []
    (found,) = errors(body, declared, inputs={"numbers": [1, 2], "word": "abc"})
    assert (found.rule, found.place.marked) == ("expression-fails", at) and message in found.message


@pytest.mark.parametrize("condition", ["defined(unset)", "make.count > 1"])
def test_what_may_not_run_is_not_certain_to_fail(condition):
    body = f"call make  if ({condition}) {{ call make as maybe {{ input: n = select_first([unset]) }} }}"
    assert errors(body, "Int? unset", inputs={}) == []


@pytest.mark.parametrize(("version", "rules"), [("1.2", ["invalid-wdl"]), ("1.3", [])])
def test_requirements_may_use_the_attempt_from_1_3_on(version, rules):
    file = wdl(task('memory: "~{task.attempt + 1} GiB"'), version=version)
    assert [each.rule for each in lint_paths(file) if each.severity == "error"] == rules


def test_an_inputs_file_cannot_replace_what_a_call_sets(hpcsubmit):
    file = wdl(SHARED, flow("call make { input: n = 3 }"))
    inputs = write("in.json", '{"flow.make.n": 9}')
    assert "because the call sets it" in hpcsubmit("render", file, "-i", inputs, expect=2).err
    hpcsubmit("render", file, "-i", inputs, "--call", "make")


@pytest.mark.parametrize("inputs", [None, "in.json"])
@pytest.mark.parametrize("body", ["output { Int z = -7 / 2 }", "Int half = -7 / 2  output { Int z = half }"])
@pytest.mark.parametrize("where", ["task", "called task", "workflow", "sub-workflow"])
def test_an_output_that_depends_on_the_engine(where, body, inputs):
    write("in.json", "{}")
    wdl(flow(body, name="inner"), file="lib.wdl")
    parts = {
        "task": [task(body=body)],
        "called task": [task(body=body), flow("call work")],
        "workflow": [flow(body)],
        "sub-workflow": ['import "lib.wdl"', flow("scatter (i in [1, 2]) { call lib.inner }")],
    }
    (found,) = [each for each in lint_paths(wdl(*parts[where]), inputs=inputs) if each.rule == "engine-dependent"]
    assert found.message == "this gives -4 under hpcsubmit and miniwdl, and -3 under Cromwell"


@pytest.mark.parametrize(
    ("text", "differs"),
    [('"a" + f', True), ('"~{s + f}"', True), ('s + "x" + 1e-9', True), ('"a" + (f + f)', True), ('s + ".bam"', False)],
)
def test_an_output_that_joins_text_differs_only_by_a_float(text, differs):
    file = wdl(task(body=f'Float f = 5e-8  String s = "a"  output {{ String z = {text} }}'))
    assert any(each.rule == "engine-dependent" for each in lint_paths(file)) == differs
