"""metadata.json and `notify`."""

import hashlib
import json
import signal
from pathlib import Path

import pytest
from drive import finish, gate, job_ids, lines, noted, noting, shell, start, task, until, wdl, write
from real_engines import cromwell

from hpcsubmit import __version__
from hpcsubmit.model.secrets import Secrets

LOCAL = ("--scheduler", "local", "--dir", "run")


@pytest.fixture(autouse=True)
def project(isolated):
    write("hpcsubmit.toml", "monitor = false\nnotify = 'cat >>told'")


def read(path="run/metadata.json"):
    return json.loads(Path(path).read_text())


SUB = """version 1.0
task say {
  input { String word  Int n = 7  String? unset }
  command <<<
    echo ~{word} ~{n} >said.txt
  >>>
  runtime { cpu: 1  memory: "256 MiB" }
  output { File said = "said.txt"  Pair[Int, String] both = (n, word) }
}
workflow inner {
  input { Array[String] words }
  scatter (word in words) { call say { input: word = word } }
  output { Array[File] said = say.said }
}
"""
TOP = """import "sub.wdl" as lib
workflow w {
  input { Array[Array[String]] groups  Int one = 1 }
  call lib.say as first { input: word = "first" }
  scatter (group in groups) {
    call lib.inner as each { input: words = group }
    scatter (n in range(one)) { call lib.say as nested { input: word = group[0], n = n } }
  }
  if (false) { call lib.say as never { input: word = "no" } }
  output { Array[Array[File]] said = each.said  Int n = first.both.left }
}
"""
CONFIG = """include required(classpath("application"))
backend.providers.Local.config.runtime-attributes = "Int cpu\\nFloat memory_gb\\nString? docker\\nString? docker_user"
"""
OF_ONE_RUN = {"id", "parentWorkflowId", "rootWorkflowId", "cromwell-workflow-id", "start", "end", "submission"}
OF_ONE_RUN |= {"workflowRoot", "callRoot", "jobId", "backend", "options"}
ADDED = {"hpcsubmit", "node", "hit", "time_minutes"}


def compare(ours, theirs, path=""):
    """Yields the path of each value that agrees. Cromwell may have more fields, and files count by their contents."""
    assert type(ours) is type(theirs), path
    if isinstance(ours, dict):
        assert not path.endswith("/calls") or ours.keys() == theirs.keys()
        for key in ours.keys() - ADDED:
            assert key in theirs, f"{path}/{key}"
            if key in OF_ONE_RUN:
                assert type(ours[key]) is type(theirs[key])
            else:
                yield from compare(ours[key], theirs[key], f"{path}/{key}")
    elif isinstance(ours, list):
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from compare(*pair, f"{path}/{number}")
    else:
        if path == "/submittedFiles/inputs":
            ours, theirs = json.loads(ours), json.loads(theirs)
        elif str(ours).startswith("/"):
            ours, theirs = Path(ours).read_text(), Path(theirs).read_text()
        assert ours == theirs, path
        yield path


def test_the_fields_agree_with_those_of_cromwell(engines):
    write("sub.wdl", SUB), write("cromwell.conf", CONFIG)
    words = wdl(TOP), "-i", write("inputs.json", '{"w.groups": [["a", "b"], ["c"]]}')
    finish("run", *words, *LOCAL)
    assert set(compare(read(), cromwell(engines, *words))) >= {
        "/status",
        "/inputs/one",
        "/outputs/w.said/0/1",
        "/submittedFiles/workflow",
        "/calls/w.first/0/runtimeAttributes/memory",
        "/calls/w.each/0/subWorkflowMetadata/calls/inner.say/1/commandLine",
        "/calls/w.each/1/subWorkflowMetadata/outputs/inner.said/0",
        "/calls/ScatterAt8_14/1/subWorkflowMetadata/calls/w.nested/0/outputs/both/right",
    }


def test_it_says_what_made_the_results(hpcsubmit, testbed_site, registry):
    image = f"{registry}/testbed/plain:1"
    step = task("cat ~{f} >o", f'docker: "{image}"', "File f", 'File o = "o"')
    file = wdl('workflow w { meta { version: "2.1" } input { File f } call t { input: f = f } }', step)
    for words in ("init", "add t.wdl", "-c user.name=t -c user.email=t@example.org commit -m t", "tag v2"):
        shell("git", *words.split())
    shell("git", "remote", "add", "origin", "https://me:hunter22@example.org/w.git")
    finish("run", file, f"f={write('in', 'x')}", "--site", testbed_site("slurm"), "--dir", "run", "--outdir", "out")
    metadata = read("out/metadata.json")
    own, (call,) = metadata["hpcsubmit"], metadata["calls"]["w.t"]
    assert metadata == read() and own["version"] == __version__ and own["results"] == {"t.o/o": call["outputs"]["o"]}
    commit = shell("git", "rev-parse", "HEAD").strip()
    assert own["pipeline"] == {
        "version": "2.1",
        "git": {"commit": commit, "tag": "v2", "modified": False, "remote": "https://example.org/w.git"},
        "files": {str(file): f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"},
    }
    digest = json.loads(shell("skopeo", "inspect", "--tls-verify=false", f"docker://{image}"))["Digest"]
    assert call["dockerImageUsed"] == f"{registry}/testbed/plain@{digest}"
    assert call["image"]["fileDigest"][7:] == shell("sha256sum", *Path("image-cache").glob("*.sif")).split()[0]
    assert [call["jobId"]] == job_ids("run") and call["node"] and metadata["start"] <= call["start"] <= call["end"]
    assert call["commandLine"].startswith("cat /") and call["inputs"] == {"f": str(Path("in").absolute())}
    report = hpcsubmit("report", "run").out
    assert all(word in report for word in ("2.1", commit[:12], image, digest))


def test_each_row_has_its_own_and_one_notice_tells_of_all(hpcsubmit):
    file = wdl("workflow w { input { Int n } call t { input: n = n } }", task("exit ~{n}", "maxRetries: 1"))
    words = ("run", file, "--each", write("rows.csv", "sample,n\na,0\nb,3\n"), *LOCAL, "--outdir", "out")
    hpcsubmit(*words, expect=1)
    good, bad = read("run/metadata/a.json"), read("run/metadata/b.json")
    assert (good["status"], bad["status"]) == ("Succeeded", "Failed") and good["id"] != bad["id"]
    assert bad["failures"] == [{"message": "w.t: exit 3", "causedBy": []}] and not Path("out/b").exists()
    assert [(each["attempt"], each["executionStatus"], each["returnCode"]) for each in bad["calls"]["w.t"]] == [
        (1, "RetryableFailure", 3),
        (2, "Failed", 3),
    ]
    assert bad["calls"]["w.t"][1]["inputs"] == {"n": 3}
    (told,) = lines("told")
    assert (told["state"], told["name"], told["folder"]) == ("failed", "w", str(Path("run").absolute()))
    assert (told["rows"], told["counts"]["failed"], told["cause"]) == ({"done": 1, "failed": 1}, 1, "b: w.t: exit 3")

    write("rows.csv", "sample,n\na,0\nb,0\n")
    assert "moved" not in hpcsubmit(*words).err
    assert read("out/a/metadata.json") == good and read("out/b/metadata.json")["status"] == "Succeeded"
    assert [each["state"] for each in lines("told")] == ["failed", "done"]


def test_a_row_that_is_reused_from_another_run_names_the_job_that_made_it(hpcsubmit):
    file = wdl("workflow w { call t }", task("echo 1 >o", outputs='File o = "o"'))
    for folder in ("first", "second"):
        hpcsubmit("run", file, "--scheduler", "local", "--reuse", "--dir", folder)
    (made,), (reused,) = (read(f"{folder}/metadata.json")["calls"]["w.t"] for folder in ("first", "second"))
    assert made["jobId"] and not made["callCaching"]["hit"] and reused == made | {"callCaching": {"hit": True}}


def test_the_copy_destroys_nothing_and_stays_with_its_results(hpcsubmit):
    file = wdl(task("echo ~{n} >~{n}.txt", outputs='File o = "~{n}.txt"'))
    for n in (1, 2):
        hpcsubmit("run", file, f"n={n}", "--scheduler", "local", "--outdir", "out")
    assert [read(path)["inputs"]["n"] for path in sorted(Path("out").glob("metadata*"))] == [2, 1]
    for folder in ("out", "other"):
        write(f"{folder}/metadata.json", "mine")
        hpcsubmit("run", file, "n=3", "--scheduler", "local", "--outdir", folder)
        assert Path(folder, "metadata.json").read_text() == "mine"
        assert read(f"{folder}/new.metadata.json")["inputs"] == {"n": 3}


def test_secrets_stay_out(hpcsubmit):
    command = ": ~{key} ~{login.password} ~{other}\n: --api-key SECRET5 DB_PASSWORD=SECRET6 ~{auth_token}; echo ~{key}"
    inputs = "String key Login login String other File token_file"
    step = task(command, inputs=inputs, outputs="String echoed = read_string(stdout())")
    step = step.replace("command <<<", "String auth_token = read_string(token_file)\ncommand <<<")
    flow = """workflow w { input { String api_token  Login login  String db_password = "SECRET3"  File f }
      call t { input: key = api_token, login = login, other = db_password, token_file = f } }"""
    given = {"w.api_token": "SECRET1", "w.login": {"user": "ann", "password": "SECRET2"}, "w.f": "token"}
    write("token", "SECRET4"), write("in.json", json.dumps(given))
    hpcsubmit("run", wdl("struct Login { String user String password }", flow, step), "-i", "in.json", *LOCAL)
    assert "SECRET" not in Path("run/outputs/metadata.json").read_text()
    assert read()["inputs"]["login"] == {"user": "ann", "password": "[hidden]"}
    assert read()["calls"]["w.t"][0]["inputs"]["token_file"] == str(Path("token").absolute())


def test_no_file_among_the_results_has_a_secret_of_the_sheet(hpcsubmit):
    file = wdl(task(": ~{n} ~{password}; touch out", inputs="Int n String password", outputs='File o = "out"'))
    for rows in ("1,SECRET1\n2,SECRET2", "2,SECRET2\n1,SECRET1"):
        write("rows.csv", f"n,password\n{rows}\n")
        hpcsubmit("run", file, "--each", "rows.csv", "--outdir", "out", *LOCAL)
    assert [path for path in Path("out").rglob("*") if path.is_file() and "SECRET" in path.read_text()] == []
    assert [read(f"out/{n}/metadata.json")["inputs"]["n"] for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "wget ftp://ann:SECRET@example.org/a",
        "curl 'https://example.org/a?X-Amz-Signature=SECRET'",
        'curl -H "Authorization: Bearer SECRET.SECRET" example.org',
        "curl -sS -u ann:SECRET example.org",
        "export AWS_SECRET_ACCESS_KEY=SECRET",
        "export GITHUB_TOKEN='SECRET SECRET'",
        "mysql --password=SECRET",
        '{"client_secret": "SECRET"}',
    ],
)
def test_a_secret_in_a_command_is_known_by_its_form(text):
    assert "SECRET" not in Secrets().hide_in_text(text).replace("AWS_SECRET", "")


def test_what_only_looks_like_a_secret_stays():
    text = 'bcftools view -f PASS; sort --key 2; x --token-file /a/b --token "$T" TOKEN=~{token}; String key = "gene"'
    data = {"max_tokens": 5, "sort_key": "name", "pass": "second", "credentials": "/home/ann/c.json", "command": text}
    assert Secrets().hide(data) == data


def test_a_secret_that_is_also_a_word_spoils_no_path_and_no_state(hpcsubmit):
    file = wdl(task("touch Done", inputs="String token", outputs='File o = "Done"'))
    hpcsubmit("run", file, "token=Done", *LOCAL)
    (call,) = read()["calls"]["t"]
    assert call["executionStatus"] == "Done" and Path(call["outputs"]["o"]).exists()
    assert Secrets().hide({"secret": "/K7MDENG/bPxRfiCY"}) == {"secret": "[hidden]"}


def test_the_command_can_use_the_run(hpcsubmit):
    write("hpcsubmit.toml", "notify = 'hpcsubmit clean run -y >told'")
    hpcsubmit("run", wdl(task("echo 1 >junk")), *LOCAL)
    assert "Removed" in Path("told").read_text()


def test_a_cancelled_run_tells_and_one_that_goes_on_does_not():
    words = ("run", wdl("workflow w { call t }", task(f"{noting(1)}; {gate()}")), *LOCAL)
    for stop in (signal.SIGTERM, signal.SIGINT):
        assert not Path("told").exists()
        driver = start(*words)
        until(lambda driver=driver: noted() and read("run/hpcsubmit-run.json").get("pid") == driver.pid)
        until(lambda driver=driver: "running" in (line := driver.stderr.readline()) and "running w" not in line)
        driver.send_signal(stop)
        driver.communicate(timeout=120)
    assert [each["state"] for each in lines("told")] == ["cancelled"]
    assert (read()["status"], read()["calls"]["w.t"][0]["executionStatus"]) == ("Aborted", "Aborted")


def test_a_submit_that_is_cancelled_tells_that(hpcsubmit):
    waiting = start("submit", wdl(task(f"{noting(1)}; {gate()}")), *LOCAL, "--wait")
    until(noted)
    hpcsubmit("cancel", "run")
    waiting.communicate(timeout=120)
    assert [each["state"] for each in lines("told")] == ["cancelled"]


def test_the_sites_command_counts_if_the_project_has_none_and_its_failure_changes_nothing(hpcsubmit):
    write("hpcsubmit.toml", 'monitor = false\nsite = "site.toml"')
    write("site.toml", "scheduler = 'local'\nnotify = 'cat >>told; echo no mail >&2; exit 9'")
    file = wdl(task("true", outputs="Int one = 1"))
    done = hpcsubmit("run", file)
    assert done.json["outputs"] == {"t.one": 1} and "`notify` has failed: no mail" in done.err
    hpcsubmit("submit", file, "--wait")
    assert [each["state"] for each in lines("told")] == ["done", "done"]


@pytest.mark.parametrize(("each", "rows", "cause"), [(False, None, "exit 3"), (True, {"failed": 1}, "1: exit 3")])
def test_a_submit_tells_of_rows_only_with_a_sheet(hpcsubmit, each, rows, cause):
    words = ("--each", write("rows.csv", "n\n1\n")) * each
    hpcsubmit("submit", wdl(task("exit 3")), *words, *LOCAL, "--wait", expect=1)
    assert [(told["state"], told["rows"], told["cause"]) for told in lines("told")] == [("failed", rows, cause)]


def test_a_leader_that_cannot_begin_tells(hpcsubmit, monkeypatch):
    hpcsubmit("run", file := wdl(task("true")), *LOCAL)
    file.unlink()
    monkeypatch.setenv("HPCSUBMIT_IS_LEADER", "1")
    hpcsubmit("run", "run", expect=2)
    assert [(each["state"], "t.wdl" in str(each["cause"])) for each in lines("told")] == [
        ("done", False),
        ("failed", True),
    ]


def test_a_result_with_very_many_files_is_described_and_reused_like_any_other(hpcsubmit):
    many = 'task t { command <<< touch {1..1200}.txt >>> output { Array[File] all = glob("*.txt") } }'
    file = wdl("workflow w { call t  output { Array[File] all = t.all } }", many)
    words = "run", file, "--scheduler", "local", "--dir", "run", "--outdir", "out"
    first = hpcsubmit(*words).json["outputs"]
    assert len(json.loads(Path("out/metadata.json").read_text())["hpcsubmit"]["results"]) == len(first["w.all"]) == 1200
    assert "would keep the result of" in hpcsubmit(*words, "--dry-run").out
    again = hpcsubmit(*words)
    assert again.json["outputs"] == first and "submitted" not in again.err and not Path("out/.superseded").exists()
