"""The four formats."""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote_to_bytes

import pytest

WDL = """\
version 1.0
task sort {
  input { Int cores }
  command <<<
    java -Xmx16g -jar a.jar
  >>>
  runtime {
    memory: "8 GB"
    cpu: cores
  }
}
"""
MESSAGE = "the heap of `-Xmx16g` is 16 GiB, and the job has 8 GiB"
HELP = """\
ask for 20 GiB of memory, or lower this to 6 GiB; or add to hpcsubmit.toml:
[[override]]
call = "sort"
memory = "20 GiB\""""
CHECKED = "Checked 1 call in 1 file with no site file, so against no limits."
ODD_NAMES = ["a b,c:d%0A#?.wdl", "x\n::error::y.wdl", "é\x1b[31m[a](b).wdl", os.fsdecode(b"\xff.wdl")]


@pytest.fixture
def lint(hpcsubmit):
    def run(format, name="a.wdl", text=WDL):
        Path(name).write_text(text)
        return hpcsubmit("lint", "--format", format, expect=1)

    return run


def test_text_is_laid_out_as_a_compilers(lint):
    expected = f"""\
a.wdl:5:10: error[heap-exceeds-memory]: {MESSAGE}
    5 | java -Xmx16g -jar a.jar
      |      ^^^^^^^
    8 | memory: "8 GB"
      |         ------ the memory is asked for here
  call: sort
  help: ask for 20 GiB of memory, or lower this to 6 GiB; or add to hpcsubmit.toml:
          [[override]]
          call = "sort"
          memory = "20 GiB"

Not checked:
  cores, for sort: needs input sort.cores
{CHECKED}
Found 1 error.
"""
    assert lint("text").out == expected


def test_the_override_that_is_advised_cures_the_finding(lint, hpcsubmit):
    Path("hpcsubmit.toml").write_text(lint("json").json["findings"][0]["help"].partition("\n")[2])
    assert hpcsubmit("lint", "--strict").out.endswith("Found nothing wrong.\n")


def test_json_has_the_promised_shape(lint):
    related = {"file": "a.wdl", "line": 8, "column": 13, "message": "the memory is asked for here"}
    finding = {"rule": "heap-exceeds-memory", "severity": "error", "file": "a.wdl", "line": 5, "column": 10}
    assert lint("json").json == {
        "format": 1,
        "findings": [{**finding, "calls": ["sort"], "message": MESSAGE, "help": HELP, "related": [related]}],
        "unchecked": [{"subject": "cores", "reason": "needs input sort.cores", "calls": ["sort"]}],
        "checked": CHECKED,
    }


def test_github_gets_one_line_for_each_finding(lint):
    body = f"{MESSAGE}\na.wdl:8:13: the memory is asked for here\ncalls: sort\nhelp: {HELP}".replace("\n", "%0A")
    assert lint("github").out.splitlines() == [
        f"::error file=a.wdl,line=5,col=10,endColumn=16,title=heap-exceeds-memory::{body}",
        "Not checked: cores, for sort: needs input sort.cores",
        CHECKED,
        "Found 1 error.",
    ]


def test_sarif_has_the_finding_its_rule_and_what_was_not_checked(lint):
    log = lint("sarif").json
    ((run,), version) = log["runs"], log["version"]
    (result,) = run["results"]
    assert (version, result["ruleId"], result["level"]) == ("2.1.0", "heap-exceeds-memory", "error")
    assert result["message"] == {"text": f"{MESSAGE}\ncalls: sort\nhelp: {HELP}"}
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a.wdl"},
        "region": {"startLine": 5, "startColumn": 10, "endColumn": 17},
    }
    assert result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 8
    assert result["ruleId"] in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert "sort.cores" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


@pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)
def test_a_files_name_stays_text(lint, name):
    assert lint("json", name).json["findings"][0]["file"] == name
    assert "\x1b" not in lint("text", name).out

    uri = lint("sarif", name).json["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]
    assert re.fullmatch(r"[\w.%-]+", uri["uri"], re.A)
    assert unquote_to_bytes(uri["uri"]) == os.fsencode(name)

    annotation, *rest = lint("github", name).out.split("\n")
    assert re.match(r"::error file=[^,:]+,line=5,col=10,endColumn=16,title=[\w-]+::", annotation)
    assert not any(line.lstrip().startswith("::") for line in rest)


def test_a_value_cannot_become_a_link_or_a_runners_command(lint):
    text = WDL.replace("cpu: cores", 'cpu: "[here](x)" gpuCount: 1 singularity: "./##[error]x"')
    assert "\\[here\\](x)" in json.dumps(lint("sarif", text=text).json).replace("\\\\", "\\")
    logged = [line for line in lint("github", text=text).out.splitlines() if not line.startswith("::")]
    assert any("## [error]x" in line for line in logged)
    assert not any("##[" in line for line in logged)
