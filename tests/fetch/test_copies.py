"""Fetching over HTTP: once, whole, checked, and with secrets kept."""

import base64
import hashlib
import os
import random
import ssl
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from drive import shell
from file_server import FileServer

from hpcsubmit.fetch.answers import FetchError
from hpcsubmit.fetch.copies import Copies
from hpcsubmit.fetch.given import read_given
from hpcsubmit.fetch.web import is_metadata_address
from hpcsubmit.model.urls import public_url, without_secrets

DATA = random.Random(1).randbytes(300_000)
CHECK = b"123456789"  # whose CRCs are in every catalogue


def get(url, **options):
    """Each call stands for a command of its own."""
    copies = Copies("copies", **options)
    try:
        return Path(copies.get(url))
    finally:
        copies.close()


def b64(data):
    return base64.b64encode(data).decode()


def copies_named(name):
    return list(Path("copies").rglob(name))


def test_a_file_is_fetched_once_and_again_when_it_has_changed(web):
    url = web.put("a/reads.fq", "first")
    first = get(url)
    assert (first.name, first.read_text(), get(url)) == ("reads.fq", "first", first)
    assert len(web.downloads("a/reads.fq")) == 1
    web.put("a/reads.fq", "other")
    assert get(url, trusts_copies=True).read_text() == "first"
    assert get(url).read_text() == "other"


def test_a_copy_that_was_edited_is_fetched_again_and_gets_its_old_time(web):
    url = web.put("a.txt", "right", headers={"Last-Modified": "Wed, 21 Oct 2015 07:28:00 GMT"})
    time = (path := get(url)).stat().st_mtime_ns
    path.write_text("wrong")
    assert (get(url).read_text(), path.stat().st_mtime_ns, time // 10**9) == ("right", time, 1445412480)


def test_with_no_version_the_bytes_decide(web):
    url = web.put("a.txt", "one", headers={"ETag": None})
    before = get(url).stat()
    assert get(url).stat().st_ino == before.st_ino
    web.put("a.txt", "two", headers={"ETag": None})
    assert get(url).read_text() == "two"


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_transfer_goes_on(web, ranges):
    checksum = {"Content-MD5": b64(hashlib.md5(DATA).digest())}
    url = web.put("big", DATA, faults=[503, ("cut", 100_000)], ranges=ranges, headers=checksum)
    assert get(url).read_bytes() == DATA
    assert web.downloads("big")[-1]["Range"] == "bytes=100000-"


def test_what_a_command_could_not_finish_is_no_copy_and_the_next_goes_on(web):
    url = web.put("big", DATA, faults=[("cut", 1000), 500, 500, 500])
    with pytest.raises(FetchError, match="status 500"):
        get(url)
    assert not copies_named("big") and not Copies("copies").existing(url)
    assert get(url).read_bytes() == DATA
    assert web.downloads("big")[-1]["Range"] == "bytes=1000-"


def test_half_of_an_old_version_is_not_continued(web):
    url = web.put("big", DATA, faults=[("cut", 1000), 500, 500, 500])
    with pytest.raises(FetchError):
        get(url)
    web.put("big", DATA[::-1])
    assert get(url).read_bytes() == DATA[::-1]


@pytest.mark.parametrize(
    "headers",
    [
        {"x-goog-hash": f"crc32c={b64(bytes.fromhex('e3069283'))}"},
        {"x-amz-checksum-crc32": b64(bytes.fromhex("cbf43926"))},
        {"ETag": f'"{hashlib.md5(CHECK).hexdigest()}"', "x-amz-request-id": "1"},
        {"Content-MD5": b64(hashlib.md5(CHECK).digest())},
        {"Repr-Digest": f"sha-256=:{b64(hashlib.sha256(CHECK).digest())}:"},
        {"X-Checksum-Sha1": hashlib.sha1(CHECK).hexdigest()},
    ],
    ids=lambda headers: next(iter(headers)),
)
def test_a_checksum_is_checked(web, headers):
    assert get(web.put("good", CHECK, headers=headers)).read_bytes() == CHECK
    for read in (get, read_given):
        with pytest.raises(FetchError, match="that its server gives"):
            read(web.put("bad", b"123456780", headers=headers))
    assert not copies_named("bad")


@pytest.mark.parametrize(
    "headers",
    [
        {"ETag": f'"{"0" * 32}"'},
        {"ETag": f'"{"0" * 32}"', "x-amz-request-id": "1", "x-amz-server-side-encryption": "aws:kms"},
        {"x-amz-checksum-crc32": "AAAAAA==-3"},
        {"x-goog-hash": "crc32c=AAAAAA==", "x-goog-stored-content-encoding": "gzip"},
        {"Content-Encoding": "gzip"},
    ],
)
def test_what_is_no_checksum_of_these_bytes_is_not_held_against_them(web, headers):
    assert get(web.put("a", CHECK, headers=headers)).read_bytes() == CHECK


def test_indexes_come_along_and_a_stale_one_goes(web):
    url = web.put("x/a.bam", "reads")
    web.put("x/a.bam.bai", "index")
    web.put("x/a.bai", "<html>not found", headers={"Content-Type": "text/html"})
    assert sorted(os.listdir(get(url).parent)) == ["a.bam", "a.bam.bai"]
    web.put("x/a.bam", "other reads")
    del web.files["x/a.bam.bai"]
    assert os.listdir(get(url).parent) == ["a.bam"]


def test_urls_that_look_alike_have_their_own_copies_in_the_folder(web):
    names = ["a", "a/a", "b/a", "a?id=1", "a?id=2", "a?key=1", "a?key=2", "..%2F..%2Fa", "x" * 300, "y" + "x" * 300]
    paths = [get(web.put(name.replace("%2F", "/"), name) and f"{web.url}/{name}") for name in names]
    assert [path.read_text() for path in paths] == names
    assert all(path.resolve().is_relative_to(Path("copies").resolve()) for path in paths)


def test_a_login_page_is_not_taken_for_the_file(web):
    page = {"data": "<!DOCTYPE html><p>Log in", "headers": {"Content-Type": "text/html"}}
    with pytest.raises(FetchError, match="is a web page"):
        get(web.put("a.fq", **page))
    assert get(web.put("a.html", **page)).exists()


def test_a_copy_serves_when_its_server_fails(web, capsys):
    path = get(url := web.put("a", "kept"))
    web.files.clear()
    assert get(url) == path
    assert "does not exist (404), so its earlier copy is used" in capsys.readouterr().err


def test_commands_at_once_fetch_once(web):
    url = web.put("big", DATA)
    with ThreadPoolExecutor(4) as pool:
        assert {path.read_bytes() for path in pool.map(get, [url] * 4)} == {DATA}
    assert len(web.downloads("big")) == 1


def test_a_signed_url_gives_a_private_copy_that_a_new_signature_finds(web):
    url = web.put("a.fq", "secret", needs="X-Amz-Signature", head=False)
    path = get(f"{url}?X-Amz-Date=1&X-Amz-Signature=sesame")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parents[2])] == [0o600, 0o700]
    assert get(f"{url}?X-Amz-Date=2&X-Amz-Signature=another") == path
    assert [each.get("Range") for each in web.downloads("a.fq")] == [None, "bytes=0-0"]
    assert not [each for each in Path("copies").rglob("*") if each.is_file() and b"sesame" in each.read_bytes()]


@pytest.mark.parametrize("in_netrc", [False, True])
def test_a_login_does_not_follow_a_redirect(web, in_netrc):
    with FileServer() as other:
        target = other.put("a", "data").replace("127.0.0.1", "localhost")
        url = web.put("a", "", status=302, headers={"Location": target}, needs=b64(b"me:pw"))
        if in_netrc:
            (netrc := Path.home() / ".netrc").write_text("machine 127.0.0.1 login me password pw")
            netrc.chmod(0o600)
        path = get(url if in_netrc else url.replace("//", "//me:pw@"))
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("data", 0o600)
    assert "Authorization" not in other.downloads("a")[0]


@pytest.mark.parametrize(
    ("mode", "password", "cause"), [(0o644, "sesame", "chmod 600 ~/.netrc"), (0o600, "open sesame", "near line 1")]
)
def test_a_refusal_says_why_the_netrc_is_ignored(web, mode, password, cause):
    (netrc := Path.home() / ".netrc").write_text(f"machine 127.0.0.1 login me password {password}")
    netrc.chmod(mode)
    with pytest.raises(FetchError) as refusal:
        get(web.put("a", "data", needs=b64(b"me:sesame")))
    assert cause in refusal.value.help and "sesame" not in refusal.value.help


@pytest.mark.parametrize(
    ("query", "left"),
    [
        ("X-Goog-Algorithm=a&X-Goog-Signature=s", ""),
        ("Expires=1&Signature=s&Key-Pair-Id=k&versionId=3", "?versionId=3"),
        ("sv=1&se=2&sp=r&sig=s", ""),
        ("download=1", "?download=1"),
    ],
)
def test_a_signature_is_left_out_of_a_url(query, left):
    assert without_secrets(f'"https://me:pw@h.test/a?{query}",') == f'"https://h.test/a{left}",'


def test_a_server_must_have_a_trusted_certificate(monkeypatch):
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"
    shell(
        "openssl", "req", "-x509", *key, "-out", "cert.pem", "-subj", "/CN=t", "-addext", "subjectAltName=IP:127.0.0.1"
    )
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("cert.pem", "key.pem")
    with FileServer(tls) as server:
        url = server.put("a", "data")
        with pytest.raises(FetchError, match="has no trusted connection") as refused:
            get(f"{url}?sig=sesame")
        monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("cert.pem"))
        assert get(url).read_text() == "data" and "sesame" not in str(refused.value)


def test_a_proxy_is_used_with_its_login(web, monkeypatch):
    monkeypatch.setenv("http_proxy", web.url.replace("//", "//me:pw@"))
    monkeypatch.setenv("no_proxy", "")
    web.put("a", "data")
    assert get("http://files.localhost/a").read_text() == "data"
    [asked] = web.downloads("a")
    assert (asked["Host"], asked["proxy-authorization"]) == ("files.localhost", f"Basic {b64(b'me:pw')}")


def test_a_token_is_masked_once():
    public = public_url("https://h.test/a?access_token=sesame")
    assert "sesame" not in public and public_url(public) == public


def test_the_names_of_metadata_addresses_are_known():
    hosts = ["169.254.169.254", "metadata.google.internal.", "fd00:ec2::254", "127.0.0.1", "metadata.example.org"]
    assert list(map(is_metadata_address, hosts)) == [True, True, True, False, False]
