"""Row-level security that begins to apply to a source."""

import json
from datetime import datetime

import pytest

from headrace import DataError, Pipeline
from tests.incremental.events import insert, make_events, sources
from tests.servers.connection import PASSWORD, fresh_name

pytestmark = sources("postgres")

HIDE = "ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON events USING (id % 2 = 1)"
SOURCES = {
    "table": {"table": "events"},
    "cursor": {"table": "events", "cursor": "made"},
    "rarely verified": {"table": "events", "cursor": "made", "verify": "weekly", "deletes": "follow"},
    "no mirror": {"table": "events", "cursor": "made", "mirror": False},
    "query": {"query": "SELECT * FROM events"},
    "query and cursor": {"query": "SELECT * FROM events", "cursor": "made"},
    "view": {"table": "seen"},
    "function": {"query": "SELECT * FROM listed()"},
    "tables": None,
}


@pytest.fixture(autouse=True)
def reader(source, project):
    """The project reads 20 events as a user who does not own them."""
    name = fresh_name()
    make_events(source, 20)
    source.sql(
        f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE {name}_views;"
        f"CREATE VIEW seen AS TABLE events; ALTER VIEW seen OWNER TO {name}_views;"
        "CREATE FUNCTION listed() RETURNS SETOF events AS 'BEGIN RETURN QUERY TABLE events; END' LANGUAGE plpgsql;"
        "GRANT SELECT ON events, seen TO PUBLIC"
    )
    project.connection("source", source.database.but(login=name).url)
    return name


def copying(kind):
    p = Pipeline("job")
    if options := SOURCES[kind]:
        p.table("read", "source", **options)
        p.load(p.sql("events", "from read"), mode="upsert" if kind == "no mirror" else "replace", key="id")
    else:
        p.tables("source", "public.*", to="warehouse")
    return p


def ids(project):
    return [id_ for (id_,) in project.sql("select id from events order by id")]


@pytest.mark.parametrize("kind", SOURCES)
def test_it_stops_the_load_until_it_is_accepted(source, project, kind):
    p = copying(kind)
    p.run()
    source.sql(HIDE)
    for _ in range(2):
        with pytest.raises(DataError, match=r"security now applies to public\.events[\s\S]*run job --full"):
            p.run()
    assert ids(project) == list(range(20))
    p.run(full=True)
    insert(source, [(21, datetime.now(), 1)])
    p.run()
    assert ids(project) == [*(range(20) if kind == "no mirror" else range(1, 20, 2)), 21]


@pytest.mark.parametrize("kind", ["table", "cursor", "rarely verified", "view"])
def test_a_user_who_is_exempt_again_loses_nothing(source, project, reader, kind):
    p = copying(kind)
    p.run()
    source.sql(HIDE)
    with pytest.raises(DataError, match="security"):
        p.run()
    source.sql(f"ALTER ROLE {reader} BYPASSRLS")
    if kind == "view":
        with pytest.raises(DataError, match="security"):
            p.run()
        source.sql(f"ALTER ROLE {reader}_views BYPASSRLS")
    insert(source, [(20, datetime.now(), 1)])
    p.run()
    assert ids(project) == list(range(21))


@pytest.mark.parametrize("kind", ["table", "cursor", "tables"])
def test_a_policy_that_always_applied_stops_nothing_until_it_changes(source, project, kind):
    source.sql(HIDE)
    p = copying(kind)
    p.run()
    source.delete("events", id=9)
    source.sql("CREATE POLICY others ON events TO pg_monitor USING (TRUE)")
    p.run()
    assert ids(project) == [1, 3, 5, 7, 11, 13, 15, 17, 19]
    source.sql("ALTER POLICY few ON events USING (id = 19)")
    with pytest.raises(DataError, match="security has changed"):
        p.run()


@pytest.mark.parametrize("always", [True, False])
def test_a_ledger_of_0_1_learns_the_policies_in_its_next_run(source, project, always):
    if always:
        source.sql(HIDE)
    p = copying("table")
    p.run()
    [(state,)] = project.sql("select state from _headrace_ledger where entry like 'load %'")
    old = {k: v for k, v in json.loads(state).items() if k not in ("policies", "columns", "definition")}
    project.sql(f"update _headrace_ledger set state = '{json.dumps(old)}' where entry like 'load %'")
    p.run()
    source.sql("DROP POLICY few ON events" if always else HIDE)
    with pytest.raises(DataError, match="security"):
        p.run()


def test_an_export_stops_too(source, project):
    p = Pipeline("job")
    p.export(p.table("events", "source", "events"), "out.csv")
    p.run()
    source.sql(HIDE)
    with pytest.raises(DataError, match="security"):
        p.run()
    assert len((project.path / "out.csv").read_text().splitlines()) == 21
