"""Files over HTTP."""

import gzip
import json

import pytest

from headrace.filesystems.probe import probe
from headrace.model.errors import AccessError, DataError, StepError
from tests.api.web import Reply, start
from tests.servers import tls

CSV = b"a,b\n1,2\n"


@pytest.mark.parametrize(
    ("head", "etag", "version"),
    [
        (200, '"v1"', '"v1"'),
        (200, 'W/"v1"', None),
        (200, None, None),
        (405, '"v1"', '"v1"'),
        (404, None, None),
        (501, None, None),
    ],
)
def test_stat_and_fetch_cost_one_download(site, web, head, etag, version):
    headers = {"ETag": etag, "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
    web.answer = lambda asked: Reply(CSV, head if asked.method == "HEAD" else 200, headers)
    with site.open(f"{web.url}/a.csv") as file:
        info = file.files.stat(file.path)
        assert (info.size, info.version) == (len(CSV), version)
        assert file.files.fetch(file.path, site.scratch()).read_bytes() == CSV
        assert file.files.stat(file.path) == info
    assert [asked.method for asked in web.asked] == ["HEAD", "GET"]


def test_a_server_may_hang_up_on_head(site, web):
    web.in_turn(None, Reply(CSV))
    with site.open(f"{web.url}/a.csv") as file:
        assert file.files.stat(file.path).size == len(CSV)
    assert [asked.method for asked in web.asked] == ["HEAD", "GET"]


def test_a_missing_file_is_looked_for_again(site, web):
    with site.open(f"{web.url}/a.csv") as file:
        assert file.files.stat(file.path) is None
        web.answer = Reply(CSV)
        assert file.files.stat(file.path).size == len(CSV)


@pytest.mark.parametrize(
    "cut",
    [
        Reply(CSV[:5], headers={"Content-Length": len(CSV)}),
        Reply(b"5\r\na,b\n1\r\n", headers={"Content-Length": None, "Transfer-Encoding": "chunked"}),
        Reply(gzip.compress(CSV)[:-9], headers={"Content-Length": None, "Content-Encoding": "gzip"}),
    ],
)
def test_a_truncated_body_is_tried_again_and_never_taken(site, web, cut):
    web.answer = cut
    with pytest.raises(StepError):
        site.read(f"{web.url}/a.csv")
    web.in_turn(cut, Reply(CSV))
    assert site.read(f"{web.url}/a.csv") == CSV


def test_compression_on_the_way_is_undone_and_a_gz_file_stays_one(site, web):
    packed = gzip.compress(CSV[:4]) + gzip.compress(CSV[4:])
    web.answer = Reply(packed, headers={"Content-Encoding": "gzip"})
    assert (site.read(f"{web.url}/a.csv"), site.read(f"{web.url}/a.csv.gz")) == (CSV, packed)


def test_a_login_page_is_not_the_file(site, web):
    web.answer = Reply(b"\n<!DOCTYPE html><p>Sign in")
    with pytest.raises(DataError, match="web page"):
        site.read(f"{web.url}/a.log")


def test_a_query_tells_files_apart_without_being_shown(site, web):
    def name(query):
        with site.open(f"{web.url}/a.csv?{query}") as file:
            assert file.path == "/a.csv"
            return file.url

    assert name("k=hunter22") != name("k=other")
    assert "hunter22" not in name("k=hunter22")
    assert name("day=1&X-Amz-Date=1&X-Amz-Signature=abcdef01") == name(
        "day=1&X-Amz-Date=2&X-Amz-Signature=abcdef02"
    )


def test_https_checks_the_certificate(site, tmp_path):
    certificates = tls.issue(tmp_path)
    with start(certificates.server) as web:
        web.answer = Reply(CSV)
        with pytest.raises(AccessError, match="not trusted"):
            site.read(f"{web.url}/a.csv")
        for verify in (str(certificates.ca), False):
            connection = json.dumps({"conn_type": "http", "host": web.url, "extra": {"verify": verify}})
            assert site.read("/a.csv", connection) == CSV


def test_probe_counts_only_a_refused_login_against_a_site(site, web):
    site.connections["web"] = web.url
    assert probe(site.connection("web"), site).endswith("answered 404")
    web.answer = Reply(status=401)
    with pytest.raises(AccessError):
        probe(site.connection("web"), site)
