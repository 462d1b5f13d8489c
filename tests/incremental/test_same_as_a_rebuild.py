"""Whatever happens to the source, the lake and the SQL, each run that succeeds leaves what a rebuild would."""

import os
import shutil
from collections import Counter
from contextlib import suppress
from random import Random

import duckdb
import pyarrow as pa
import pytest

from headrace import Pipeline
from headrace.filesystems.local import LocalFiles
from headrace.model.sql_tokens import standard_literal
from headrace.state.ledger import Ledger
from tests.incremental.events import hour, insert, make_events, sources

QUERIES = {
    "filtered": "select id, made::timestamp as made, amount from events where amount % 3 <> {n}",
    "summed": "select made::date as day, count(*) as n, sum(amount) + {n} as total from events group by all",
    "ranked": "select id, sum(amount) over (order by made, id rows {n} preceding) as running from events",
    "joined": "select a.id, count(b.id) from events a left join events b on a.amount = b.amount + {n} group by all",
}
RUNS = int(os.environ.get("HEADRACE_TEST_RUNS", 12))
"""Raise it for a longer search."""

pytestmark = pytest.mark.usefixtures("shared_session")


class Killed(BaseException):
    pass


class World:
    """Changes a source at random, and keeps the truth in a dict."""

    def __init__(self, project, source, monkeypatch, seed, keyed):
        self.project, self.source, self.monkeypatch, self.random = project, source, monkeypatch, Random(seed)
        self.options = {"key": "id"} if keyed else {}
        self.rows = {number: (hour(number), 1) for number in range(40)}
        self.last_id = self.now = 40
        self.n, self.added_columns = 0, []
        make_events(source, 40, keyed)

    def add(self, *moments):
        rows = [(self.last_id + n, at, self.random.randrange(9)) for n, at in enumerate(moments, 1)]
        self.last_id += len(rows)
        self.rows |= {id_: (at, amount) for id_, at, amount in rows}
        insert(self.source, rows)

    def set(self, id_, made, amount):
        self.rows[id_] = made, amount
        if hasattr(self.source, "db"):
            self.source.db.events.update_one({"id": id_}, {"$set": {"made": made, "amount": amount}})
        else:
            self.source.sql(
                f"UPDATE events SET made = {standard_literal(made)}, amount = {amount} WHERE id = {id_}"
            )

    def some(self):
        return self.random.choice(sorted(self.rows))

    def past(self):
        return hour(self.random.randrange(-20, self.now))

    def new_rows(self):
        count = self.random.choice([1, 3, 20])
        self.add(*(hour(self.now + n) for n in range(count)))
        self.now += count

    def tie(self):
        self.add(max(at for at, _ in self.rows.values() if at))

    def late_rows(self):
        self.add(self.past(), self.past())

    def null_cursor(self):
        self.add(None)

    def update(self):
        self.now += 1
        self.set(
            self.some(), self.random.choice([hour(self.now), self.past(), None]), self.random.randrange(9)
        )

    def update_in_place(self):
        id_ = self.some()
        self.set(id_, self.rows[id_][0], self.rows[id_][1] + 1)

    def delete(self):
        del self.rows[id_ := self.some()]
        self.source.delete("events", id=id_)

    def swap(self):
        """Neither the count nor the cursors change."""
        at, _ = self.rows.pop(id_ := self.some())
        self.source.delete("events", id=id_)
        self.add(at)

    def new_column(self):
        self.added_columns.append(name := f"extra{len(self.added_columns)}")
        if hasattr(self.source, "db"):
            self.source.db.events.update_one({"id": self.some()}, {"$set": {name: 1}})
        else:
            self.source.sql(f"ALTER TABLE events ADD COLUMN {name} BIGINT")

    def edit_sql(self):
        self.n = (self.n + 1) % 3

    def lose_lake(self):
        shutil.rmtree(self.project.lake, ignore_errors=True)

    def lose_a_file(self):
        if files := sorted(
            self.project.lake.rglob("*.parquet"), key=lambda file: (file.name[:10], file.stat().st_size)
        ):
            self.random.choice(files).unlink()

    def damage_a_file(self):
        if files := sorted(
            self.project.lake.rglob("0*.*"), key=lambda file: (file.name[:10], file.stat().st_size)
        ):
            content = bytearray((file := self.random.choice(files)).read_bytes())
            content[self.random.randrange(len(content) - 60)] ^= 1  # Not a manifest's format number.
            file.write_bytes(content)

    def kill(self):
        """A run dies at one of its writes, to the lake or to the target."""
        self.late_rows()
        writes = iter(range(self.random.randrange(6)))

        def dying(real):
            def write(*args):
                if next(writes, None) is None:
                    raise Killed
                return real(*args)

            return write

        with self.monkeypatch.context() as patch, suppress(Killed):
            for owner, name in ((LocalFiles, "put"), (LocalFiles, "remove"), (Ledger, "write")):
                patch.setattr(owner, name, dying(getattr(owner, name)))
            self.pipeline().run()

    def pipeline(self):
        p = Pipeline("job")
        p.table("events", "source", "events", cursor="made", **self.options)
        # One step for all queries, to keep the test quick. A row names its query, and has that query's row as text.
        queries = {name: query.format(n=self.n) for name, query in QUERIES.items()}
        queries["shape"] = "select column_name from (describe from events) where column_name like 'extra%'"
        parts = [
            f"select '{name}' as query, t::varchar as text from ({sql}) t" for name, sql in queries.items()
        ]
        p.sql("results", " union all ".join(parts))
        p.python(lambda: [{"n": self.n, "last_id": self.last_id}], name="state")
        loads = [
            {"step": "results", "key": ["query", "text"]},
            {"step": "events", "table": "copy", "name": "copy"},
            {"step": "events", "table": "keyed_copy", "name": "keyed_copy", "key": "id"},
            {"step": "state"},
        ]
        # In any order, since a load must not depend on what the one before left in the connection.
        for load in self.random.sample(loads, len(loads)):
            p.load(**load, mode="replace", evolve=True)
        return p

    def check(self):
        self.pipeline().run()
        made, amounts = zip(*self.rows.values(), strict=True)
        events = pa.table(
            {"id": list(self.rows), "made": pa.array(made, pa.timestamp("us")), "amount": amounts}
        )
        with duckdb.connect() as db:
            db.register("events", events)
            expected = Counter(
                (name, text)
                for name, query in QUERIES.items()
                for (text,) in db.sql(f"select t::varchar from ({query.format(n=self.n)}) t").fetchall()
            )
        found = self.project.rows("results")
        assert Counter(row for row in found if row[0] != "shape") == expected
        for copy in ("copy", "keyed_copy"):
            copied = self.project.sql(f"select id, made::timestamp, amount from {copy} order by id")
            assert copied == [(id_, *row) for id_, row in sorted(self.rows.items())]
        assert self.project.rows("state") == [(self.n, self.last_id)]
        if self.source.declares_columns:
            assert sum(query == "shape" for query, _ in found) == len(self.added_columns)

    def live(self, runs):
        changes = [
            self.new_rows,
            self.tie,
            self.late_rows,
            self.null_cursor,
            self.update,
            self.update_in_place,
        ]
        changes += [self.delete, self.swap]
        upsets = [
            self.new_column,
            self.edit_sql,
            self.lose_lake,
            self.lose_a_file,
            self.damage_a_file,
            self.kill,
        ]
        self.random.shuffle(upsets)
        self.check()
        for run in range(runs):
            for change in self.random.sample(changes, self.random.choice([1, 2, 5])):
                change()
            if run % 2:
                upsets[run // 2 % len(upsets)]()
            self.check()


@sources("duckdb", "postgres")
@pytest.mark.parametrize("keyed", [True, False], ids=["keyed", "keyless"])
def test_a_long_life(project, source, monkeypatch, keyed):
    World(project, source, monkeypatch, f"{source.name}{keyed}", keyed).live(runs=RUNS)


@sources("mariadb", "mysql", "mongodb", "mongodb_standalone", "redshift", "bigquery")
def test_a_short_life(project, source, monkeypatch):
    world = World(
        project, source, monkeypatch, source.name, keyed=source.name in ("mysql", "mongodb_standalone")
    )
    world.options["verify"] = "always"
    world.live(runs=4)
