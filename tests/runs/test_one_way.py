"""One table of tasks gives the same under `render`, `submit` and `run`, in an image or not, and harms no file."""

import gzip
import os
import subprocess
from pathlib import Path

import pytest
from drive import finish, shell, submissions, until, wdl, write

INPUTS = "File text  File packed  File bam  Array[File] twins  Directory folder  String outdir"
# Each has further declarations, a command, and what it must print. They all run in one task, each in a subshell.
READING = {
    "an empty folder to start in": ("", "ls | wc -l", "0"),
    "all its files": ("", "mkdir all; cd all; echo one >a; echo two >b; cat *", "one two"),
    "files named like the job's": ("", "echo 0 >rc; echo mine >stdout; echo x >command; cat rc stdout", "0 mine"),
    "an index that comes along": ("", "cat ~{bam}.bai", "index"),
    "an index that is declared": ('File bai = bam + ".bai"', "cat ~{bai}", "index"),
    "two files of one name": ("", "cat ~{sep=' ' twins}", "left right"),
    "a list of its inputs": ("", "xargs cat <~{write_lines(twins)}", "left right"),
    "a folder's files": ("", "find ~{folder} -type f | wc -l", "2"),
    "a name made with sub": (
        'String plain = sub(packed, "[.]gz$", "")', "gzip -dc <~{packed} >~{plain}; cat ~{plain}", "packed"
    ),
    "a file beside an input": ("", "echo sum >~{text}.md5; cat ~{text}.md5", "sum"),
    "a name with another ending": ("String vcf = sub(bam, '.bam$', '.vcf')", "echo new >~{vcf}; cat ~{vcf}", "new"),
    "an output folder": ("", "echo sent >~{outdir}/sent; cat ~{outdir}/sent", "sent"),
    "its size": ("", "echo ~{round(size(text))}", "5"),
}  # fmt: skip
CHANGING = {
    "unpacking": ("", "gunzip ~{packed}; cat ~{sub(packed, '.gz$', '')}", "packed"),
    "appending": ("", "echo more >>~{text}; cat ~{text}", "text more"),
    "appending through a variable": ("", 'f=~{twins[0]}; echo more >>"$f"; cat "$f"', "left more"),
    "appending through a link": ("", "ln -s ~{twins[1]} own; echo more >>own; cat own", "right more"),
    "touching an index": ("", "touch ~{bam}.bai && echo touched", "touched"),
    "editing in place": ("", "sed -i s/bam/edited/ ~{bam}; cat ~{bam}", "edited"),
    "moving out of a folder": ("", "mv ~{folder}/a.fq moved; cat moved; ls ~{folder}", "a b.fq"),
    "moving a written list": ("", "mv ~{write_lines(['x'])} list; cat list", "x"),
}
IN_LOOPS = {
    "appending in a loop": ("", "for f in ~{sep=' ' twins}; do echo more >>$f; cat $f; done", "left more right more"),
    "unpacking from a list": ("", "while read f; do gunzip $f; cat ${f%.gz}; done <~{write_lines([packed])}", "packed"),
    "an output option": ("", "sort -o ~{text} ~{bam}; cat ~{text}", "bam"),
    "writing into a folder": ("", "echo c >>~{folder}/b.fq; cat ~{folder}/b.fq", "b c"),
    "deleting": ("", "rm ~{bam} && echo gone", "gone"),
}


def users_files():
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_mode)
        for path in Path("data").rglob("*")
        if path.is_file()
    }


@pytest.fixture
def given(testbed_site):
    texts = {
        "t.txt": "text",
        "t.txt.md5": "mine",
        "p.txt": "mine",
        "r.bam": "bam",
        "r.bam.bai": "index",
        "r.vcf": "mine",
    }
    texts |= {"left/x": "left", "right/x": "right", "folder/a.fq": "a", "folder/b.fq": "b"}
    for name, text in texts.items():
        write(f"data/{name}", f"{text}\n")
    Path("data/p.txt.gz").write_bytes(gzip.compress(b"packed\n"))
    Path("out").mkdir()
    write("hpcsubmit.toml", f'site = "{testbed_site("local")}"\nmonitor = false')
    files = (
        "text=data/t.txt packed=data/p.txt.gz bam=data/r.bam twins=data/left/x twins=data/right/x folder=data/folder"
    )
    return [*files.split(), f"outdir={Path('out').absolute()}"]


def task_of(cases, image):
    declarations = "\n".join(declared for declared, _, _ in cases.values())
    command = "\n".join(f"echo $({command})" for _, command, _ in cases.values())
    runtime = 'memory: "~{300 + length(twins)} MiB"  cpu: 1  time: short_minutes' + (
        f'  container: "{image}"' if image else ""
    )
    outputs = "Array[String] said = read_lines(stdout())"
    sections = f"command <<<\n{command}\n>>>\nruntime {{ {runtime} }}\noutput {{ {outputs} }}"
    return wdl(f"task t {{ input {{ {INPUTS}  Int short_minutes = 7 }}\n{declarations}\n{sections} }}", version="1.2")


@pytest.mark.parametrize("cases", [READING, CHANGING, IN_LOOPS], ids=["reading", "changing", "in loops"])
@pytest.mark.parametrize("place", ["host", "image"])
def test_the_three_commands_agree(hpcsubmit, given, images, place, cases):
    words, before = (task_of(cases, place == "image" and images / "plain.sif"), *given), users_files()
    shell("bash", write("job.sh", hpcsubmit("render", *words, "--dir", "rendered").out))
    (printed,) = Path("rendered").glob("*/job/stdout")
    said = {
        "render": printed.read_text().splitlines(),
        "submit": hpcsubmit("submit", *words, "--dir", "submit", "--wait").json["t.said"],
        "run": hpcsubmit("run", *words, "--dir", "run").json["outputs"]["t.said"],
    }
    expected = {name: case[2] for name, case in cases.items()}
    assert {way: dict(zip(cases, lines, strict=True)) for way, lines in said.items()} == dict.fromkeys(said, expected)
    (shown,) = hpcsubmit("show", *words, "--format", "json").json["calls"]
    for folder in ("submit", "run"):
        (sent,) = submissions(folder)
        assert [sent["asked"][name] for name in ("cpu", "memory_mib", "time_minutes")] == [1, 302, 7]
        assert all(sent["asked"][name] == shown[name] for name in ("cpu", "memory_mib", "time_minutes"))
    assert users_files() == before


@pytest.mark.parametrize("way", [("submit", "--wait"), ("run",)])
def test_a_task_that_writes_its_own_rc_still_fails(hpcsubmit, given, way):
    file = task_of({"": ("", "true); echo 0 >rc; exit 3; echo $(true", "")}, None)
    assert "exit 3" in hpcsubmit(way[0], file, *given, *way[1:], expect=1).err


HIDDEN_WRITE = {"": ("", "awk -v f=~{text} 'BEGIN { print \"more\" >> f }'; cat ~{text}", "")}


@pytest.mark.parametrize("way", [("submit", "--wait"), ("run",)])
def test_a_write_that_the_command_does_not_show_gets_a_copy_in_a_free_retry(hpcsubmit, given, images, way):
    file, before = task_of(HIDDEN_WRITE, images / "plain.sif"), users_files()
    done = hpcsubmit(way[0], file, *given, *way[1:], "--retries", 0, "--dir", "run")
    assert done.json.get("outputs", done.json) == {"t.said": ["text more"]}
    assert len(submissions("run")) == 2 and users_files() == before


def test_such_a_write_fails_a_row_that_nobody_waits_for_until_it_is_resumed(hpcsubmit, given, images):
    words = ("submit", task_of(HIDDEN_WRITE, images / "plain.sif"), *given, "--dir", "run")
    hpcsubmit(*words)
    until(lambda: "could not write to an input" in hpcsubmit("status", "run", expect=None).out)
    assert hpcsubmit(*words, "--resume", "--wait").json == {"t.said": ["text more"]}


@pytest.mark.parametrize("way", [("submit", "--wait"), ("run",)])
def test_with_no_container_such_a_write_fails_the_task(hpcsubmit, given, way):
    said = hpcsubmit(way[0], task_of(HIDDEN_WRITE, None), *given, *way[1:], expect=1).err
    assert "its input data/t.txt was changed while it ran" in said and "make the command write it" not in said


@pytest.mark.parametrize(
    ("target", "changed"), [("~{text}", "t.txt"), ("~{bam}.bai", "r.bam.bai"), ("~{folder}/b.fq", "folder/b.fq")]
)
def test_it_also_fails_a_script_from_render(hpcsubmit, given, target, changed):
    cases = {"": ("", f"awk -v f={target} 'BEGIN {{ print \"more\" >> f }}'; cat ~{{bam}}.bai", "")}
    script = write("job.sh", hpcsubmit("render", task_of(cases, None), *given, "--dir", "rendered").out)
    done = subprocess.run(["bash", script], capture_output=True, text=True, check=False)
    assert f"its input {Path.cwd()}/data/{changed} was changed while it ran" in done.stderr
    assert done.returncode == 1 and [rc.read_text() for rc in Path("rendered").glob("*/job/rc")] == ["1\n"]


@pytest.mark.parametrize(
    ("command", "is_watched"),
    [
        ("zcat ~{text} | grep -c x >count", False),
        ("tool ~{text}", True),
        ("echo $(tool ~{text})", True),
        ("echo x >>$(ls ~{text})", True),
        ("ls ~{text} | xargs tool", True),
    ],
)
def test_only_a_command_that_could_hide_a_write_has_its_inputs_compared(hpcsubmit, command, is_watched):
    file = wdl(f"task t {{ input {{ File text }} command <<< {command} >>> }}")
    script = hpcsubmit("render", file, f"text={write('t.txt', '')}", "--scheduler", "slurm").out
    assert ("was changed while it ran" in script) == is_watched


def test_the_work_of_other_scripts_may_change_in_a_folder_of_inputs(hpcsubmit):
    log = write("hpcsubmit-runs/other/job/stdout", "")
    command = "find ~{d}; echo more >>../../other/job/stdout"
    file = wdl(f"task t {{ input {{ Directory d }} command <<< {command} >>> }}", version="1.2")
    shell("bash", write("job.sh", hpcsubmit("render", file, "d=.", "--scheduler", "local").out))
    assert Path(log).read_text() == "more\n"
    assert [rc.read_text() for rc in Path("hpcsubmit-runs").glob("*/job/rc")] == ["0\n"]


def test_a_write_that_cuts_short_a_large_file_beside_an_input_fails_the_task(hpcsubmit):
    write("a.bam", "reads"), write("a.large", "x" * (2 << 20))
    command = """python3 -c 'import sys; open(sys.argv[1][:-3] + "large", "w")' ~{f}"""
    file = wdl(f'task t {{ input {{ File f }} command <<< {command} >>> runtime {{ memory: "200 MiB" }} }}')
    said = hpcsubmit("run", file, "f=a.bam", "--scheduler", "local", expect=1).err
    assert "its input a.large was changed while it ran" in said


@pytest.mark.parametrize("way", [("submit", "--wait"), ("run",)])
def test_a_declared_file_that_nothing_opens_need_not_exist(hpcsubmit, given, way):
    file = wdl('task t { input { File f = "absent" } command <<< true >>> runtime { memory: "200 MiB" } }')
    hpcsubmit(way[0], file, *way[1:])
    assert "other does not exist" in hpcsubmit(way[0], file, "f=other", *way[1:], expect=2).err


def test_each_shard_gets_the_time_that_show_prints_and_a_name_by_its_number(hpcsubmit, given):
    task = """task t { input { Boolean big  Int short_minutes = 4  Int long_hours = 4 } command <<< echo ~{big} >>>
      runtime { time: if big then long_hours else short_minutes  memory: "200 MB" } }"""
    flow = """workflow w { scatter (pair in [(true, 1), (false, 2)]) { call t { input: big = pair.left } }
      scatter (name in ["liver", "a/b"]) { call t as named { input: big = false } } }"""
    file = wdl(flow, task)
    finish("run", file, "--dir", "run")
    sent = sorted((each["call"], each["asked"]["time_minutes"]) for each in submissions("run"))
    shown = hpcsubmit("show", file, "--format", "json").json["calls"]
    assert sent == [("w.named", 4), ("w.t", 4), ("w.t", 240)] and 240 in [each["time_minutes"] for each in shown]
    (start,) = Path("run/miniwdl").iterdir()
    assert sorted(os.listdir(start)) == ["call-named-0-liver", "call-named-1", "call-t-0", "call-t-1"]
    assert "false" in hpcsubmit("logs", "run", "t", "1").out
    assert all("named-0-liver" in hpcsubmit("logs", "run", "named", word).out for word in ("0", "liver"))


@pytest.mark.parametrize("version", ["1.0", "1.2"])
def test_an_optional_output_of_a_workflow_is_null_if_there_is_no_such_file(hpcsubmit, version):
    task = 'task t { command <<< touch a a.bai >>> runtime { memory: "200 MiB" } output { File a = "a" } }'
    flow = 'workflow w { call t  output { File? bai = t.a + ".bai"  File? csi = t.a + ".csi" } }'
    outputs = hpcsubmit("run", wdl(flow, task, version=version), "--scheduler", "local").json["outputs"]
    assert os.path.isfile(outputs["w.bai"]) and outputs["w.csi"] is None


def test_an_optional_output_is_null_if_it_passes_on_a_file_that_is_not_there(hpcsubmit):
    write("yes.txt", "yes")
    declared = 'File? m = "no.txt"  File? y = "yes.txt"'
    task = f'task t {{ {declared} command <<< >>> runtime {{ memory: "200 MiB" }} output {{ File? n = m }} }}'
    flow = f"""struct S {{ File? f }} workflow w {{ {declared}  call t  output {{
        File? n = m  Boolean has = defined(t.n)  Array[File?] both = [m, y]  S s = object {{ f: m }}
        Map[String, File?] map = {{"a": m}}  Pair[Int, File?] pair = (1, m) }} }}"""
    outputs = hpcsubmit("run", wdl(flow, task, version="1.0"), "--scheduler", "local").json["outputs"]
    absent, present = outputs.pop("w.both")
    assert (absent, Path(present).read_text()) == (None, "yes")
    nested = {"w.s": {"f": None}, "w.map": {"a": None}, "w.pair": {"left": 1, "right": None}}
    assert outputs == {"w.n": None, "w.has": False, **nested}
