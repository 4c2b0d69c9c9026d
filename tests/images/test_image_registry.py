"""What the testbed's registry cannot show: logins, indexes, redirects, rate limits and bad manners."""

import json
import os
import threading
import time
from pathlib import Path

import pytest
from mock_registry import BLOB, LOGIN, MANIFEST, TAG, digest, guard
from wdl_texts import task, wdl

from hpcsubmit.images import registry as client
from hpcsubmit.images.catalog import Catalog
from hpcsubmit.images.credentials import find_login
from hpcsubmit.images.lock import LOCK_FILE, read_lock
from hpcsubmit.sites.schema import Site


def ask(server):
    return Catalog(Site(scheduler="slurm"), None, online=True).facts(f"docker://{server.host}/lab/a:1")


def docker_config(monkeypatch, config):
    Path("config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_CONFIG", os.getcwd())


def test_an_anonymous_token_is_not_carried_to_another_host(serve):
    server, storage = serve(), serve()
    server.routes[BLOB] = 307, {"Location": f"http://{storage.host}{BLOB}"}, b""
    guard(server, lambda request: "scope=repository%3Alab%2Fa%3Apull" in request.path)
    Path.home().joinpath(".netrc").write_text("default login me password other")
    facts = ask(server)
    assert (facts.cuda_version, facts.digest, facts.problem) == ("12.4", digest(MANIFEST), "")
    assert storage.seen == [(BLOB, None)]


@pytest.mark.parametrize("kind", ["auths", "credsStore", "credHelpers"])
def test_docker_logins(serve, monkeypatch, kind):
    server = serve()
    guard(server, lambda request: request.headers["Authorization"] == f"Basic {LOGIN}")
    assert "denied access" in ask(server).problem
    helper = Path("docker-credential-mock")
    helper.write_text(f"""#!/bin/sh\n[ "$(cat)" = {server.host} ] && echo '{{"Username":"me","Secret":"pass:word"}}'""")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{os.getcwd()}:{os.environ['PATH']}")
    configs = {
        "auths": {f"https://{server.host}/v1/": {"auth": LOGIN}},
        "credsStore": "mock",
        "credHelpers": {server.host: "mock"},
    }
    docker_config(monkeypatch, {kind: configs[kind]})
    assert ask(server).cuda


def test_an_identity_token_is_exchanged(serve, monkeypatch):
    server = serve()
    guard(server, lambda r: b"refresh_token=R" in r.rfile.read(int(r.headers["Content-Length"] or 0)))
    docker_config(monkeypatch, {"auths": {server.host: {"identitytoken": "R"}}})
    assert ask(server).cuda


def test_an_expired_login_does_not_hide_a_public_image(serve, monkeypatch):
    server = serve()
    guard(server, lambda request: not request.headers["Authorization"])
    docker_config(monkeypatch, {"auths": {server.host: {"auth": LOGIN}}})
    assert ask(server).cuda


def test_a_login_is_for_its_own_registry_only(monkeypatch):
    docker_config(monkeypatch, {"auths": {"https://index.docker.io/v1/": {"auth": LOGIN}, "b.example": {"auth": "!"}}})
    assert find_login("docker.io", 1) == ("me", "pass:word")
    assert find_login("a.example", 1) is find_login("b.example", 1) is None


def test_an_index_gives_its_own_digest_and_the_linux_image(serve):
    server = serve()
    entries = [
        {"digest": digest(b"attestation"), "platform": {"os": "unknown", "architecture": "unknown"}},
        {"digest": digest(b"windows"), "platform": {"os": "windows", "architecture": "amd64"}},
        {"digest": digest(MANIFEST), "platform": {"os": "linux", "architecture": "amd64"}},
    ]
    index = json.dumps({"manifests": entries}).encode()
    server.routes |= {TAG: index, f"/v2/lab/a/manifests/{digest(MANIFEST)}": MANIFEST}
    facts = ask(server)
    assert (facts.cuda, facts.digest) == (True, digest(index))


def test_a_short_rate_limit_is_waited_out(serve):
    server = serve()
    server.routes[TAG] = lambda _: MANIFEST if len(server.seen) > 1 else (429, {"Retry-After": "1"}, b"")
    assert ask(server).cuda


@pytest.mark.parametrize(
    ("path", "answer", "problem"),
    [
        (TAG, (429, {"Retry-After": "3600"}, b""), "limiting requests"),
        (TAG, (429, {"Retry-After": "0"}, b""), "limiting requests"),
        (TAG, (302, {"Location": TAG}, b""), "in a circle"),
        (TAG, (302, {"Location": "ftp://127.0.0.1/a"}, b""), "not HTTPS"),
        (TAG, (401, {"WWW-Authenticate": "Basic"}, b""), "denied access"),
        (TAG, (500, {}, b""), "status 500"),
        (TAG, b"<html>", "other than a JSON object"),
        (TAG, b'{"manifests": 3}', "malformed"),
        (TAG, b'{"config": {"digest": "../../x"}}', "malformed digest"),
        (TAG, b'{"schemaVersion": 1}', "schema 1"),
        (TAG, lambda _: bytes(9 << 20), "more than 8 MiB"),
        (BLOB, b"{}", "does not match its digest"),
    ],
)
def test_a_bad_answer_is_a_problem_not_an_exception(serve, path, answer, problem):
    server = serve()
    server.routes[path] = answer
    facts = ask(server)
    assert (facts.source, facts.cuda) == ("name", None)
    assert problem in facts.problem


def test_a_dripping_registry_is_given_up_on_once(serve, monkeypatch):
    monkeypatch.setattr(client, "SECONDS", 0.5)
    server, done = serve(), threading.Event()

    def drip(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
        while not done.is_set():
            request.wfile.write(b"x")
            time.sleep(0.05)
        return b""

    server.routes[TAG] = drip
    catalog = Catalog(Site(scheduler="slurm"), None, online=True)
    problems = {catalog.facts(f"docker://{server.host}/lab/a:{tag}").problem for tag in "123"}
    done.set()
    assert problems == {f"{server.host} gave no answer in time"}
    assert len(server.seen) == 1


def test_an_image_is_recorded_in_the_lock_of_each_file_that_names_it(hpcsubmit, serve):
    image = f"docker://{serve().host}/lab/a:1"
    for folder in "ab":
        wdl(task(f'docker: "{image}"'), file=f"{folder}/x.wdl")
    Path("a", LOCK_FILE).write_text("format = 1")
    said = hpcsubmit("images", "lock").err
    assert [list(read_lock(Path(folder, LOCK_FILE))) for folder in "a."] == [[image], [image]]
    assert said.count("records 1 image") == 2


@pytest.mark.parametrize("in_index", [False, True])
def test_an_image_whose_config_names_another_system_is_refused(hpcsubmit, serve, in_index):
    server, config = serve(), b'{"os": "windows", "architecture": "amd64"}'
    manifest = json.dumps({"schemaVersion": 2, "config": {"digest": digest(config)}}).encode()
    index = json.dumps({"manifests": [{"digest": digest(manifest)}]}).encode()
    server.routes[TAG] = index if in_index else manifest
    server.routes |= {f"/v2/lab/a/manifests/{digest(manifest)}": manifest, f"/v2/lab/a/blobs/{digest(config)}": config}
    said = hpcsubmit("lint", wdl(task(f'docker: "{server.host}/lab/a:1"')), "--online", expect=1).out
    assert "has no Linux image under that name" in said
