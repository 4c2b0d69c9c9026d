"""Where results go: indexes, `[outputs]`, and croo's definition."""

import json
import shutil
from pathlib import Path

import pytest
from drive import noted, noting, task, wdl, write

from hpcsubmit.results.croo import CrooPattern
from hpcsubmit.results.patterns import OutputFile, PathPattern


@pytest.fixture
def run(hpcsubmit):
    project()

    def invoke(file, *words, folder="run", **expected):
        return hpcsubmit("run", file, "--scheduler", "local", "--dir", folder, "--outdir", "out", *words, **expected)

    return invoke


def project(*outputs):
    write("hpcsubmit.toml", "\n".join(["monitor = false", "[outputs]", *outputs]))


def delivered():
    files = (path for path in Path("out").rglob("*") if path.is_file() and "/." not in str(path))
    return {str(path)[4:]: path.read_text().strip() for path in files if "metadata" not in path.name}


def samples(*names):
    return "--each", write("rows.csv", "\n".join(["sample", *names]))


def test_each_kind_of_index_is_beside_its_file(run):
    pairs = [
        ("a.bam", "a.bam.bai"),
        ("b.bam", "b.bai"),
        ("c.cram", "c.cram.crai"),
        ("d.vcf.gz", "d.vcf.gz.tbi"),
        ("e.bcf", "e.bcf.csi"),
        ("f.vcf", "f.vcf.idx"),
        ("g.fasta", "g.fasta.fai"),
        ("h.fa.gz", "h.dict"),
        ("i.fa", "i.fa.64.bwt"),
    ]
    files, indexes = zip(*pairs, strict=True)
    outputs = f"Array[File] files = {json.dumps(files)} Array[File] indexes = {json.dumps(indexes)}"
    run(wdl(task(f"touch {' '.join(files + indexes)}", outputs=outputs)))
    assert set(delivered()) == {f"files/{each}" for each in files + indexes} | {f"indexes/{each}" for each in indexes}


def test_an_index_goes_to_the_file_that_it_was_made_from_and_to_no_namesake(run):
    make = task("echo ~{n} >s.bam", outputs='File bam = "s.bam"', name="make")
    index = task("echo of $(cat ~{bam}) >s.bam.bai", inputs="File bam", outputs='File bai = "s.bam.bai"', name="index")
    flow = """workflow w { call make as raw { input: n = 9 }
      scatter (n in range(2)) { call make { input: n = n } call index { input: bam = make.bam } }
      output { File unindexed = raw.bam  Array[File] bams = make.bam
        Array[File] bais = [index.bai[1], index.bai[0]] } }
    """
    run(wdl(flow, make, index))
    assert {name: text for name, text in delivered().items() if not name.startswith("bais")} == {
        "unindexed/s.bam": "9",
        "bams/0/s.bam": "0",
        "bams/0/s.bam.bai": "of 0",
        "bams/1/s.bam": "1",
        "bams/1/s.bam.bai": "of 1",
    }


def indexed(index="a.bam.bai"):
    return wdl(task(f"echo ~{{n}} | tee a.bam >{index}", outputs=f'File bam = "a.bam" File bai = "{index}"'))


def beside_the_bam():
    return {name[4:]: text for name, text in delivered().items() if name.startswith("bam/")}


@pytest.mark.parametrize("index", ["a.bam.bai", "a.bai"])
@pytest.mark.parametrize("edits_index", [False, True])
def test_a_file_and_its_index_give_way_to_an_edited_result_together(run, index, edits_index):
    run(indexed(index), "n=1")
    edited = index if edits_index else "a.bam"
    write(f"out/bam/{edited}", "mine")
    for n in "23":
        assert run(indexed(index), f"n={n}").json["outputs"]["t.bam"].endswith("/bam/new.a.bam")
        assert beside_the_bam() == {edited: "mine", "new.a.bam": n, f"new.{index}": n}


@pytest.mark.parametrize("lost", ["new.a.bam", "new.a.bam.bai"])
def test_a_lost_file_or_index_comes_back_beside_the_other(run, lost):
    run(indexed(), "n=1")
    write("out/bam/a.bam", "mine")
    run(indexed(), "n=2")
    for name in ("a.bam", lost):
        Path("out/bam", name).unlink()
    run(indexed(), "n=2")
    assert beside_the_bam() == {"new.a.bam": "2", "new.a.bam.bai": "2"}


def per_read(meta=""):
    made = 'File summary = "summary.txt" File bam = "x.bam" File bai = "x.bai" File junk = "junk"'
    command = f"{noting('~{sample}')}; echo ~{{sample}} ~{{read}} | tee summary.txt x.bam x.bai >junk"
    flow = f"""workflow w {{ meta {{ {meta} }} input {{ String sample = "one" }}
      scatter (read in ["R1.fq.gz", "R2.fq.gz"]) {{ call qc {{ input: sample = sample, read = read }} }}
      output {{ Array[File] summaries = qc.summary }} }}"""
    return wdl(flow, task(command, inputs="String sample String read", outputs=made, name="qc"))


def test_a_layout_names_files_and_what_it_names_outlasts_clean(run, hpcsubmit):
    project('summaries = "{sample}/qc/{item.stem}{ext}"', 'qc.bam = "bams/{sample}.{shard}.bam"')
    rows = run(per_read(), *samples("a", "b")).json
    expected = {}
    for sample in "ab":
        for shard, read in enumerate(["R1", "R2"]):
            names = f"{sample}/qc/{read}.txt", f"bams/{sample}.{shard}.bam", f"bams/{sample}.{shard}.bai"
            expected |= dict.fromkeys(names, f"{sample} {read}.fq.gz")
    assert delivered() == expected
    assert rows[1]["outputs"] == {
        "w.summaries": [str(Path(f"out/b/qc/{read}.txt").absolute()) for read in ("R1", "R2")]
    }

    hpcsubmit("clean", "run", "-y")
    assert not list(Path("run").rglob("junk"))
    shutil.rmtree("out")
    run(per_read(), *samples("a", "b"))
    assert delivered() == expected and noted() == list("aabb")


def test_a_changed_layout_moves_the_old_files_aside_and_computes_only_what_is_gone(run, hpcsubmit):
    project('qc.bam = "first/{item}/"')
    run(per_read())
    hpcsubmit("clean", "run", "-y")
    project('qc.bam = "second/{shard}/{file}"')
    run(per_read())
    assert len(noted()) == 2 and not Path("out/first").exists()
    assert delivered()["second/1/x.bam"] == next(Path("out/.superseded").glob("*/first/R2*/x.bam")).read_text().strip()

    write("out/second/0/x.bai", "corrected")
    project('qc.junk = "junk.{shard}"')
    run(per_read())
    assert len(noted()) == 4 and delivered()["junk.1"] == "one R2.fq.gz"
    assert [name for name in delivered() if name.startswith("second")] == ["second/0/x.bai"]


@pytest.mark.parametrize(
    ("entries", "said"),
    [
        (['summaries = "{sample}/{file}"'], "`w.summaries` of shard 1 of a would both be a/summary.txt"),
        (['qc.bam = "{item}.bam"'], "`w.qc.bam` of shard 0 of b would both be R1.fq.gz.bam"),
        (['"qc.ba?" = "{sample}/{shard}/{stem}"'], "`w.qc.bai` of shard 0 of a would both be a/0/x"),
        (['summaries = "{sampel}/{file}"'], "unknown field {sampel}"),
        (['summaries = "${basename}"'], "unknown field {basename}"),
        (['summaries = "../{file}"'], "leads out of"),
        (['summaries = "/results/{file}"'], "leads out of"),
        (['summaries = "{file"'], "has a brace"),
        (['summaries = ""'], "is empty"),
        (["summaries = 3"], "should be a valid string"),
    ],
)
def test_a_bad_layout_is_an_error_before_the_run(run, entries, said):
    project(*entries)
    error = run(per_read(), *samples("a", "b"), expect=2).err
    assert said in error and "hpcsubmit.toml:3:" in error and not Path("run").exists()


def test_files_that_turn_out_to_have_one_path_never_overwrite_each_other(run):
    step = task("echo ~{sample}~{n} >x.txt", inputs="String sample Int n", outputs='File f = glob("*.txt")[0]')
    body = "input { String sample } scatter (n in [1, 2]) { call t { input: sample = sample, n = n } }"
    file = wdl(f"workflow w {{ {body} output {{ }} }}", step)
    project('t.f = "{sample}/{file}"', 'tt.f = "x"')
    said = run(file, *samples("a")).err
    assert "several files would be x.txt" in said and "`tt.f` is no output of w" in said
    assert delivered() == {"a/0/x.txt": "a1", "a/1/x.txt": "a2"}

    project('t.f = "{shard}/{file}"')
    run(file, *samples("a"))
    rows = run(file, *samples("a", "b"), expect=1).json
    assert [row["state"] for row in rows] == ["done", "failed"] and "is a result of a already" in rows[1]["error"]
    assert delivered() == {"0/x.txt": "a1", "1/x.txt": "a2"}


def test_a_layout_reaches_into_sub_workflows_and_structs(run):
    step = task("echo ~{n} >o.txt", outputs='File o = "o.txt"')
    inner = "workflow inner { scatter (n in [5, 6]) { call t { input: n = n } } output { Array[File] all = t.o } }"
    write("sub.wdl", f"version 1.0\n{inner}\n{step}")
    flow = "workflow w { input { Array[Lib] libs } scatter (lib in libs) { call sub.inner } output { } }"
    write("in.json", json.dumps({"w.libs": [{"kit": "k/1", "id": "A"}, {"kit": "..", "id": "B"}]}))
    project('inner.t.o = "{item.kit}/{shard}"', 'inner.all = "{output}/{item}{ext}"')
    run(wdl('import "sub.wdl"', "struct Lib { String kit String id }", flow), "-i", "in.json")
    names = ["k_1/0-0", "k_1/0-1", "_/1-0", "_/1-1", "all/A-5.txt", "all/A-6.txt", "all/B-5.txt", "all/B-6.txt"]
    assert delivered() == dict(zip(names, "56" * 4, strict=True))


DEFINITION = {
    "inputs": {"w.sample": {"node": "[]"}},
    "task_graph_template": {"graph [rankdir=LR]": None},
    "w.qc": {"bam": {"path": "align/rep${i+1}/${basename}", "table": "BAM"}, "junk": {"table": "not a result"}},
}
BY_CROO = {"a/align/rep1/x.bam", "a/align/rep2/x.bam", "a/summaries/0/summary.txt", "a/summaries/1/summary.txt"}


@pytest.mark.parametrize("way", ["url", "option"])
def test_croos_definition_adds_to_each_samples_folder(run, hpcsubmit, web, way):
    if way == "url":
        file, words = per_read(f'croo_out_def: "{web.put("w.json", json.dumps(DEFINITION).encode())}"'), ()
    else:
        file, words = per_read('croo_out_def: "absent.json"'), ("--layout", write("w.json", json.dumps(DEFINITION)))
    assert "warning" not in run(file, *samples("a"), *words).err
    hpcsubmit("clean", "run", "-y")
    assert set(delivered()) == BY_CROO
    assert {path.name for path in Path("run").glob("**/work/*")} == {"x.bam", "summary.txt"}
    assert "moved" not in hpcsubmit("run", "run").err and len(noted()) == 2


def test_without_its_definition_a_workflow_loses_no_output(run, hpcsubmit, web):
    file = per_read(f'croo_out_def: "{web.put("w.json", b"")}.absent"')
    assert "croo's definition is not used" in run(file, *samples("a")).err
    hpcsubmit("clean", "run", "-y")
    run(file, *samples("a"), "--layout", write("w.json", json.dumps(DEFINITION)))
    assert set(delivered()) == BY_CROO and len(list(Path("run").rglob("junk"))) == len(noted()) == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{", "is not valid JSON"),
        ("[]", "is no definition of croo's"),
        ('{"w.qc": {"bam": "x"}}', "needs an object"),
        ('{"w.qc": {"bam": {"path": "${i +}"}}}', "cannot be read"),
        ('{"w.qc": {"bam": {"path": "../${basename}"}}}', "leads out of"),
        ('{"w.qc": {"bam": {"path": "${basename}"}}}', "would both be x.bam"),
        ('{"other.qc": {"bam": {"path": "x"}}}', "gives a path to no call of w"),
    ],
)
def test_a_bad_definition_that_the_user_names_is_an_error(run, text, said):
    assert said in run(per_read(), "--layout", write("w.json", text), expect=2).err


def test_the_expressions_of_croo():
    file = OutputFile("/calls/rep1_vs_rep2.idr.gz", "peak", "s", [[], [2, 0]], [])
    pair = "${basename.split('.')[0].replace('_vs_','_').replace('_','_vs_').replace('-','_vs_')}"
    assert CrooPattern(f"{pair}/${{i}}.${{j+1}}.${{k}}.${{basename[-2:]}}")(file) == "rep1_vs_rep2/None.3.0.gz"
    for text in ("${i+1}", "${open('x')}", "${basename.__class__}", "${'..'}/x", "${dirname}/x"):
        with pytest.raises(ValueError):
            CrooPattern(text)(file)
    assert PathPattern("{item}/{shard}/{stem}+{ext}")(file) == "2-0/rep1_vs_rep2+.idr.gz"


def test_workflows_that_share_a_folder_leave_each_others_results(run):
    for name, version in [("first", 1), ("second", 1), ("first", 2)]:
        step = task(f"echo {version} >x", inputs="String sample", outputs=f'File of_{name} = "x"', name=name)
        run(wdl(step), *samples("a"), folder=name)
    assert delivered() == {"a/of_first/x": "2", "a/of_second/x": "1"}
    assert sorted(json.loads(path.read_text())["workflowName"] for path in Path("out/a").glob("metadata*")) == [
        "first",
        "second",
    ]


def test_an_output_may_change_between_a_folder_and_a_file(run):
    kinds = [("mkdir x; echo 1 >x/y", "Directory", "o/x/y"), ("echo 1 >x", "File", "o/x")]
    for n, (command, kind, name) in enumerate(kinds * 2):
        run(wdl(task(command, outputs=f'{kind} o = "x"'), version="1.2"), f"n={n}", folder=f"run{n}")
        assert delivered() == {name: "1"}


def test_a_row_that_can_no_longer_run_keeps_no_result_in_place(run):
    file = wdl(task("echo ~{n} >x", outputs='File o = "x"'))
    run(file, "--each", write("rows.csv", "sample,n\na,1\nb,2\n"))
    run(file, "--each", write("rows.csv", "sample,n\na,1\nb,two\n"), "--force", expect=1)
    assert delivered() == {"a/o/x": "1"} and not Path("out/b/metadata.json").exists()
