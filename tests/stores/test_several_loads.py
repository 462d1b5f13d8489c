"""Loads that follow each other in one run, and so share a connection."""

from random import Random

import duckdb

from headrace import Pipeline
from tests.stores.driving import pairs

SOURCES = ("cursor_table", "csv_file", "python_rows")
MODES = ("replace", "upsert", "append")


def test_each_load_writes_its_own_rows_in_any_order(target, project, shared_session):
    random = Random(target.name)
    loads = list(zip(SOURCES * 2, [*MODES, *reversed(MODES)], strict=True))
    expected = [{} for _ in loads]
    for run in range(2):
        rows = {name: [(id_, f"{name} {run}") for id_ in range(run, run + 3)] for name in SOURCES}
        project.write("in.csv", "id,v\n" + "".join(f"{id_},{v}\n" for id_, v in rows["csv_file"]))
        with duckdb.connect("source.duckdb") as db:
            db.execute("create or replace table t (id bigint, v varchar)")
            db.executemany("insert into t values (?, ?)", rows["cursor_table"])
        p = Pipeline("job")
        p.table("cursor_table", "duckdb:///source.duckdb", "t", cursor="id", deletes="follow")
        p.file("csv_file", "in.csv")
        p.python(lambda given=rows["python_rows"]: pairs(*given), name="python_rows")
        for number, (source, mode) in random.sample(list(enumerate(loads)), len(loads)):
            p.load(source, "target", f"t{number}", mode=mode, key="id", name=f"load{number}")
            old, new = expected[number], dict(rows[source])
            expected[number] = {"replace": new, "upsert": old | new, "append": new | old}[mode]
        p.run()
        for number, held in enumerate(expected):
            assert target.rows(f"t{number}", "id", "v") == sorted(held.items())
