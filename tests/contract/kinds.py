"""Every kind of sink behind one interface, and the one table of the ways in which they rightly differ."""

import csv
import re
import shutil
from datetime import date

import duckdb

from headrace import Pipeline
from tests.contract.rebuild import COLUMNS, Row, as_csv, first_by_id, last_by, newest, row

DIFFERENCES = {
    "reads its source to find that nothing is new": {"append by window", "tables"},
    "takes no window": {"tables"},
    "reads its source only as it writes": {"copy"},
    "is left out of a plan": {"copy", "report"},
    # An append never rewrites a row, and a copy's files belong to their receiver.
    "leaves a changed value": {"append by key", "append by file", "append by window", "copy"},
    "leaves what was taken away": {"copy"},
    "writes again without its lake": {"export", "partitioned export", "report"},
}


class Kind:
    """A sink named "sink", with its source. Version n of a day's rows has the ids 1 to n."""

    rebuild = staticmethod(newest)
    rewrites = True
    """Whether a new version may also change the values of old rows."""

    def __init__(self, name, project):
        self.name, self.project = name, project

    def differs(self, way):
        return self.name in DIFFERENCES[way]

    def rows(self, day, version):
        return tuple(row(id_, day, version if self.rewrites else 0) for id_ in range(1, version + 1))

    def put(self, day, rows):
        self.project.write(f"in/{day}.csv", as_csv(rows))

    def pipeline(self, day=None):
        """Return the pipeline. With `day`, it reads that day's rows whatever its window is."""
        p = Pipeline("job", "@daily")
        self.declare(p, f"in/{day or '{{ ds }}'}.csv")
        return p

    def declare(self, p, url):
        p.file("source", url, columns=COLUMNS)
        self.add_sink(p, p.sql("rows", "select id, grp, day, v from source"))


class Load(Kind):
    def __init__(self, name, project, rebuild=newest, **options):
        super().__init__(name, project)
        self.rebuild, self.options, self.rewrites = rebuild, options, options["mode"] != "append"

    def add_sink(self, p, rows):
        p.load(rows, table="t", name="sink", **self.options)

    def held(self):
        if not self.project.sql("from duckdb_tables() where table_name = 't'"):
            return []
        current = "where valid_to is null" if self.options["mode"] == "history" else ""
        return self.project.sql(f"select id, grp, day, v from t {current} order by all")

    def written(self):
        """Return something that any write changes."""
        return self.project.sql("from _headrace_ledger order by all"), self.project.rows("t")

    def change_a_value(self):
        self.project.sql("update t set v = -1 where id = 2")

    def remove_a_part(self):
        self.project.sql("delete from t where id = 2")

    def remove(self):
        self.project.sql("drop table t")


class KeylessAppend(Load):
    def rows(self, day, version):
        return tuple(
            one._replace(id=one.id + (day.toordinal() - FIRST.toordinal()) * 10)
            for one in super().rows(day, version)
        )


class FromDatabase:
    def put(self, day, rows):
        self.project.connection("source", f"duckdb:///{self.project.path}/source.duckdb")
        with duckdb.connect(self.project.path / "source.duckdb") as db:
            db.execute("create table if not exists t (id bigint primary key, grp bigint, day date, v bigint)")
            db.executemany("insert or replace into t values (?, ?, ?, ?)", rows)


class AppendByWindow(FromDatabase, KeylessAppend):
    def declare(self, p, url):
        p.table("source", "source", "t")
        self.add_sink(p, p.sql("rows", "from source where day >= $start and day < $end"))


class Tables(FromDatabase, Load):
    def declare(self, p, url):
        p.tables("source", name="sink")


class Files(Kind):
    """A sink that writes below out/."""

    def files(self):
        return sorted(path for path in (self.project.path / "out").rglob("*") if path.is_file())

    def held(self):
        records = (one for path in self.files() for one in csv.DictReader(path.read_text().splitlines()))
        return sorted(
            Row(int(one["id"]), int(one["grp"]), date.fromisoformat(one["day"]), int(one["v"]))
            for one in records
        )

    def written(self):
        return [(path, path.stat().st_ino, path.stat().st_mtime_ns) for path in self.files()]

    def change_a_value(self):
        path = self.files()[-1]
        path.write_text(re.sub(r"\d\n", "99\n", path.read_text()))

    def remove_a_part(self):
        self.files()[-1].unlink()

    def remove(self):
        shutil.rmtree(self.project.path / "out")


class Export(Files):
    def add_sink(self, p, rows):
        p.export(rows, "out/rows.csv", name="sink")


class PartitionedExport(Files):
    rebuild = staticmethod(last_by("day"))

    def add_sink(self, p, rows):
        p.export(rows, "out/rows.csv", partition_by=["day", "grp"], name="sink")


class Copy(Files):
    rebuild = staticmethod(last_by("day"))

    def declare(self, p, url):
        p.copy("sink", url, to="out", settle=0)


class Report(Files):
    def add_sink(self, p, rows):
        every = "string_agg(concat_ws('_', 'row', id, grp, day, v, 'end'), ' ' order by id)"
        p.report("sink", url="out/page.html").number(rows, every, title="Rows")

    def held(self):
        pages = "".join(path.read_text() for path in self.files())
        found = set(re.findall(r"row_(\d+)_(\d+)_([\d-]+)_(\d+)_end", pages))
        return sorted(Row(int(id_), int(grp), date.fromisoformat(day), int(v)) for id_, grp, day, v in found)

    def change_a_value(self):
        [page] = self.files()
        page.write_text(page.read_text().replace("_end", "9_end"))


FIRST = date(2025, 1, 1)
KINDS = {
    "replace": (Load, {"mode": "replace"}),
    "replace by key": (Load, {"mode": "replace", "key": "id"}),
    "replace by window": (Load, {"rebuild": last_by("day"), "mode": "replace", "window": "day"}),
    "replace by scope": (Load, {"rebuild": last_by("grp"), "mode": "replace", "scope": "grp"}),
    "upsert": (Load, {"rebuild": last_by("id"), "mode": "upsert", "key": "id"}),
    "history": (Load, {"mode": "history", "key": "id"}),
    "append by key": (Load, {"rebuild": first_by_id, "mode": "append", "key": "id"}),
    "append by file": (KeylessAppend, {"rebuild": first_by_id, "mode": "append"}),
    "append by window": (AppendByWindow, {"rebuild": first_by_id, "mode": "append"}),
    "tables": (Tables, {"mode": "replace"}),
    "export": (Export, {}),
    "partitioned export": (PartitionedExport, {}),
    "copy": (Copy, {}),
    "report": (Report, {}),
}
