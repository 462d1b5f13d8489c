"""Credentials come from the connection, go to its host alone, and are shown nowhere."""

import traceback
from base64 import b64encode
from urllib.parse import parse_qsl

import pytest

from headrace.model.errors import AccessError, PipelineError, StepError
from tests.api.conftest import ids, items, read
from tests.api.web import Reply, start

KEY = "k3y-0f-the-api"
BASIC = "Basic " + b64encode(f"ann:{KEY}".encode()).decode()
LOGINS = [
    ({"login": "ann", "password": KEY}, "authorization", BASIC),
    ({"password": KEY}, "authorization", f"Bearer {KEY}"),
    ({"extra": {"X-Whatever": KEY, "timeout": 5}}, "x-whatever", KEY),
    ({"password": KEY, "extra": {"api_key_header": "X-Key"}}, "x-key", KEY),
    ({"password": KEY, "extra": {"api_key_param": "k"}}, "k", KEY),
]


@pytest.mark.parametrize(
    "connection",
    [
        "http://127.0.0.1:{port}/v2",
        "http://http://127.0.0.1%2Fv2:{port}",
        '{{"conn_type": "http", "host": "http://127.0.0.1:{port}/v2/"}}',
        '{{"conn_type": "http", "host": "127.0.0.1/v2", "schema": "http", "port": {port}}}',
    ],
)
def test_a_path_goes_under_the_connections_address(project, web, connection):
    project.connection("shop", connection.format(port=web.server_port))
    project.variable("region", "a&b c")
    web.answer = []
    read(
        "/items?x=1,2",
        conn="shop",
        params={"r": "{{ var.value.region }}", "all": True, "tag": [1, 2], "no": None},
    )
    assert web.asked[0].target == "/v2/items?x=1,2&r=a%26b%20c&all=true&tag=1&tag=2"


@pytest.mark.parametrize(("fields", "name", "value"), LOGINS)
@pytest.mark.parametrize("way", ["redirect", "link"])
def test_credentials_stay_at_their_own_host(project, web, fields, name, value, way):
    project.connection("shop", {"conn_type": "http", "host": web.url} | fields)

    def onward(url):
        if way == "redirect":
            return Reply(status=302, headers={"Location": url, "Set-Cookie": f"s={KEY}"})
        return Reply([], headers={"Link": f"<{url}>; rel=next"})

    with start() as other:
        web.in_turn(onward("/2"), onward(other.url))
        other.answer = items(0, 1)
        assert ids("/1", conn="shop", headers={"X-Own": KEY}, params={"api_key": KEY}) == [0]
    assert [(asked.headers | asked.query)[name] for asked in web.asked] == [value, value]
    assert KEY not in repr(other.asked)
    assert "authorization" not in other.asked[0].headers


def test_a_connection_is_not_used_for_another_host(project, web):
    with start() as other:
        project.connection("shop", {"conn_type": "http", "host": other.url, "password": KEY})
        with pytest.raises(PipelineError, match="not where connection"):
            read(web.url, conn="shop")
    assert web.asked == []


def test_a_key_is_put_back_in_a_next_link_that_lacks_it(web):
    web.in_turn(Reply([], headers={"Link": "</2?c=a%2Cb>; rel=next"}), [])
    read(web.url, params={"api_key": KEY})
    assert web.asked[1].target == f"/2?c=a%2Cb&api_key={KEY}"


@pytest.mark.parametrize("takes_basic", [True, False])
def test_oauth2_signs_in_once_and_again_when_the_token_is_refused(project, web, takes_basic):
    tokens = []

    def answer(asked):
        if asked.path == "/token":
            form = dict(parse_qsl(asked.body.decode()))
            known = (
                asked.headers.get("authorization") == BASIC
                if takes_basic
                else form.get("client_secret") == KEY
            )
            if not known or (form["grant_type"], form["scope"]) != ("client_credentials", "read"):
                return Reply(status=401)
            tokens.append(f"token-{len(tokens)}")
            return {"access_token": tokens[-1], "expires_in": 3600}
        offset = int(asked.query["offset"])
        valid = f"Bearer token-{int(len(web.asked) > 4)}"
        return items(offset) if asked.headers["authorization"] == valid else Reply(status=401)

    web.answer = answer
    connection = {"conn_type": "http", "host": web.url, "login": "ann", "password": KEY}
    connection["extra"] = {"token_url": f"{web.url}/token", "scope": "read"}
    project.connection("shop", connection)
    assert ids("/items", conn="shop", paginate="offset") == list(range(25))
    assert len(tokens) == 2
    project.connection("shop", connection | {"password": "not-the-one"})
    with pytest.raises(AccessError, match="no access token"):
        read("/items", conn="shop")


def test_a_key_in_the_query_reaches_no_log_traceback_or_file(project, web, caplog):
    caplog.set_level("DEBUG")
    key = "unn4med-k3y"
    project.variable("k", key)
    web.answer = lambda asked: Reply({"message": f"Cannot GET {asked.target}, {asked.query['k']}"}, 404)
    url = web.url + "/a?k={{ var.value.k }}"
    with pytest.raises(StepError, match="404") as failure:
        read(url)
    project.pipeline(f'p.api("items", "{url}")\np.load("items", mode="replace")', options="retries=0")
    output = project.cli("run", "job", status=1).output
    stored = b"".join(file.read_bytes() for file in project.path.rglob("*") if file.is_file())
    assert b"404" in stored
    assert key not in f"{output}{caplog.text}{traceback.format_exception(failure.value)}{stored}"


def test_a_header_with_a_line_break_is_refused_and_not_shown(web):
    with pytest.raises(PipelineError, match="line break") as failure:
        read(web.url, headers={"X-Own": "abc\r\nX-More: def"})
    assert "abc" not in str(failure.value)
    assert web.asked == []
