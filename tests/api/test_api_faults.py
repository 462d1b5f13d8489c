"""An API's failures are waited out or reported, and never read as "no rows"."""

import gzip
import socket
import threading
import time
from datetime import date
from email.utils import formatdate

import pytest

from headrace.filesystems.http_throttle import Throttle
from headrace.model.errors import DataError, StepError
from headrace.sources.api import paging
from tests.api.conftest import ids, items, read
from tests.api.web import Reply


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(Throttle, "hold", lambda _, seconds: asked.append(round(seconds)))
    return asked


def test_retry_after_is_waited_for(web, waits):
    busy = Reply(status=429, headers={"Retry-After": 2})
    quota = Reply(status=403, headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 7})
    dated = Reply(status=503, headers={"Retry-After": formatdate(time.time() + 900, usegmt=True)})
    moment = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time() + 900) * 1000}
    web.in_turn(busy, busy, quota, dated, Reply(status=429, headers=moment), items(0, 2))
    assert ids(web.url) == [0, 1]
    assert waits == [2, 2, 7, *[pytest.approx(900, abs=60)] * 2]


def test_a_wait_of_a_day_is_reported(web, waits):
    web.answer = Reply(status=429, headers={"Retry-After": 86400})
    with pytest.raises(StepError, match="wait of 86,400 s"):
        read(web.url)
    assert waits == []


def test_rate_spaces_requests(web):
    times = []
    web.answer = lambda _: times.append(time.monotonic()) or items(len(times), 4, 1)
    started = time.monotonic()
    assert ids(web.url, paginate={"offset": "offset", "stable": True}, rate=20) == [1, 2, 3]
    assert times[3] - started >= 3 / 20


def test_only_the_page_that_failed_is_asked_for_again(web):
    cut = Reply(b"[{", headers={"Content-Length": 99})
    web.in_turn(Reply(items(0, 1), headers={"Link": '</2>; rel="next"'}), Reply(status=502), cut, items(1, 2))
    assert ids(web.url) == [0, 1]
    assert [asked.path for asked in web.asked] == ["/", "/2", "/2", "/2"]


@pytest.mark.parametrize(("status", "tries"), [(500, 5), (403, 1), (404, 1)])
def test_a_failed_second_page_leaves_the_target_as_it_was(project, web, status, tries):
    project.pipeline(f'p.api("items", "{web.url}")\np.load("items", mode="replace")', options="retries=0")
    web.answer = items(0, 2)
    project.cli("run", "job")
    web.in_turn(Reply(items(5), headers={"Link": "</2>; rel=next"}), Reply({"why": "it broke"}, status))
    output = project.cli("run", "job", status=1).output
    assert f"answered {status}" in output
    assert "it broke" in output
    assert (project.rows("items"), len(web.asked)) == ([(0,), (1,)], 2 + tries)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"<!doctype html><p>Sign in", "web page"),
        (b"", "empty"),
        (b"null", "not a whole JSON"),
        (b'{"data": [{"id": 1}', "not a whole JSON"),
        ({"error": "quota used up"}, "quota used up"),
        ({"data": None, "errors": [{"message": "no access"}]}, "no access"),
        ({"data": [], "success": False}, "reports an error"),
        ({"data": False}, "not a list"),
        ({"date": []}, 'Did you mean "date"'),
        (Reply({"data": []}, 202), "202"),
        (b'{"data": ' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_not_records_is_an_error(web, answer, message):
    web.answer = answer
    with pytest.raises((StepError, DataError), match=message):
        read(web.url, records="data")


@pytest.mark.parametrize(
    "answer", [{"data": [], "error": None}, {"data": None, "errors": 3}, Reply(status=204)]
)
def test_no_records_are_no_rows(web, answer):
    web.answer = answer
    assert read(web.url, records="data") == []


def test_values_arrive_unchanged(web):
    web.answer = b'\xef\xbb\xbf[{"n": 12345678901234567.89, "zip": "00501", "id": 18446744073709551616}]'
    assert {name: str(value) for name, value in read(web.url)[0].items()} == {
        "n": "12345678901234567.89",
        "zip": "00501",
        "id": "18446744073709551616",
    }


@pytest.mark.parametrize(
    "answer",
    [
        Reply(b"[]", headers={"Content-Length": 1 << 40}),
        Reply(b" " * (2 << 20), headers={"Content-Length": None}),
        Reply(gzip.compress(b" " * (8 << 20)), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_a_response_past_the_limit_is_refused(web, monkeypatch, answer):
    monkeypatch.setattr(paging, "MAX_RESPONSE_BYTES", 1 << 20)
    web.answer = answer
    with pytest.raises(DataError, match="limit of 1 MiB"):
        read(web.url)
    assert len(web.asked) == 1


def test_a_silent_server_times_out(web):
    done = threading.Event()
    web.answer = lambda _: done.wait(30)
    with pytest.raises(StepError, match="did not answer in time"):
        read(web.url, timeout=0.03)
    done.set()


def test_a_server_that_is_down_is_named(web):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(StepError, match=r"127\.0\.0\.1.*request failed"):
            read(f"http://127.0.0.1:{closed.getsockname()[1]}/")


def test_a_redirect_loop_ends(web):
    web.answer = Reply(status=302, headers={"Location": "/"})
    with pytest.raises(StepError, match="redirects more than 20"):
        read(web.url)


def test_the_options_that_errors_suggest_work(web):
    web.answer = Reply('[{"due": "13/02/2025", "who": "Zoë"}]'.encode("cp1252"))
    with pytest.raises(StepError, match='encoding=, such as "cp1252"'):
        read(web.url)
    with pytest.raises(DataError, match='date_format="%d/%m/%Y"'):
        read(web.url, encoding="cp1252")
    rows = read(web.url, encoding="cp1252", date_format="%d/%m/%Y")
    assert rows == [{"due": date(2025, 2, 13), "who": "Zoë"}]
