"""What is decided about a query must not depend on what its columns are called."""

import random
import subprocess
import sys

import duckdb
import pytest

from headrace import Pipeline, PipelineError
from headrace.model.column_origins import summed_columns, varying_columns
from headrace.model.graph import Graph
from headrace.model.sql_facts import AGGREGATES, CLOCK_NAMES, VOLATILE_FUNCTIONS, SqlFacts, is_row_wise
from headrace.model.sql_tree import syntax_tree

# Each query, whether it is row-wise, and whether it is volatile. @ is the name under test.
QUERIES = [
    ("select @ from a", True, False),
    ("select x @ from a", True, False),
    ("select x as @, x + 1 as y from a", True, False),
    ("select t.@, x from a t where t.@ > 1", True, False),
    ("select @: x from a", True, False),
    ("from a as @(p, q)", True, False),
    ("select {@: x} as s from a", True, False),
    ("select x from (select x, t.@ from a t) where x is distinct from 2", True, False),
    ("select x as @, v from a, unnest([x, x]) u(v)", True, False),
    ("select x as @, timestamp with time zone '2025-01-01' is null as y from a", True, False),
    ("select x as @, age(date '2025-01-01', date '2020-01-01') as y from a", True, False),
    ("unpivot (select x, t.@ as y from a t) on y", True, False),
    ("select x as @, random() as r from a", True, True),
    ('select x as @, "current_date" as d from a', True, True),
    ("select x as @ from a using sample 2", False, True),
    ("select t.@ from a t tablesample 2", False, True),
    ("select t.@, row_number() over () as n from a t", False, False),
    ("select first(t.@) from a t", False, False),
    ("select (select sum(t.@)) from a t", False, False),
    ("select distinct t.@ from a t", False, False),
    ("select x as @, 1. from a offset 1", False, False),
    ("select x as @ from a except select 1", False, False),
    ("select array(from a select x) as @", False, False),
    ("from range(9) r where r.range in (from a t select t.@)", False, False),
    ("with z as (select x as @ from a) from z, z y", False, False),
    ("pivot (select x, t.@ as y, now() from a t) on x using max(y)", False, True),
]
USUAL_SUSPECTS = "sample over offset first today describe from select values exists join with recursive"


def names(seed):
    keywords = [name for (name,) in duckdb.sql("select keyword_name from duckdb_keywords()").fetchall()]
    pool = sorted({*keywords, *AGGREGATES, *VOLATILE_FUNCTIONS} - CLOCK_NAMES)
    return USUAL_SUSPECTS.split() + random.Random(seed).sample(pool, 5)


@pytest.mark.parametrize(("template", "row_wise", "volatile"), QUERIES)
def test_no_name_changes_what_is_decided(template, row_wise, volatile):
    tried = 0
    with duckdb.connect() as db:
        for name in names(template):
            db.execute(f'create or replace table a as select range as x, range as "{name}" from range(3)')
            query = template.replace("@", name)
            try:
                db.execute(query).fetchall()
            except duckdb.Error:  # DuckDB does not take this word as a name here.
                continue
            facts, tried = SqlFacts(query), tried + 1
            assert (facts.tables, facts.row_wise, facts.volatile) == (("a",), row_wise, volatile), query
            assert is_row_wise(syntax_tree(query)) == row_wise, query
    assert tried >= 3


@pytest.mark.parametrize(
    ("query", "tables"),
    [
        ("select t.from, x from a t", "a"),
        ("from a join b on values = 1, c", "a b c"),
        ("with recursive as (from a) from recursive", "a"),
        ("select 1. from a", "a"),
        ("with z as materialized (from a), y as not materialized (from b) from z, y", "a b"),
    ],
)
def test_no_name_hides_or_invents_a_table(query, tables):
    assert SqlFacts(query).tables == tuple(tables.split())


def test_a_query_too_deep_for_a_tree_is_taken_to_be_volatile():
    assert SqlFacts(f"select {'+'.join('x' * 900)}, random() from a").volatile


def test_a_column_named_sample_is_appended_by_file(project):
    p = Pipeline("job")
    p.file("rows", "in/*.csv")
    p.load(p.sql("t", "select sample from rows where sample > '{{ var.value.v }}'::int"), mode="append")
    project.variable("v", "0")
    for number in (1, 2):
        project.write(f"in/{number}.csv", f"sample\n{number}\n")
        p.run()
    assert sorted(project.rows("t")) == [(1,), (2,)]


def test_a_query_that_reads_its_table_in_an_expression_is_not_appended_by_file(project):
    project.write("a.csv", "x\n1\n")
    p = Pipeline("job")
    p.file("rows", "a.csv")
    p.load(p.sql("t", "from range(3) r where r.range not in (from rows)"), mode="append")
    with pytest.raises(PipelineError, match="without a key"):
        p.run()


def test_plain_queries_are_decided_without_duckdb():
    code = """if True:
        import sys
        from headrace.model.sql_facts import SqlFacts
        for query, row_wise in [
            ("select extract(year from d) as sample, t.over, first, today from a t where x > $start", True),
            ("select k, sum(x) from a group by k", False),
            ("from a join b using (k)", False),
        ]:
            assert (SqlFacts(query).row_wise, SqlFacts(query).volatile) == (row_wise, False)
        assert "duckdb" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def traced(find, queries, **options):
    p = Pipeline("job")
    p.file("s0", "a.csv")
    for number, query in enumerate(queries.split(";")):
        step = p.sql(f"s{number + 1}", query.replace("#", f"s{number}"), **options)
        p.check(step, not_null=["x"])
    load = p.load(step, mode="upsert", key="x")
    columns = find(Graph(p.spec), load)
    return " ".join(name for name in ("x", "y", "z", "sample", "today") if name in columns)


@pytest.mark.parametrize(
    ("queries", "varying"),
    [
        ("select sample, sample as x, today, now() as y from #", "y"),
        ("select x, now() - x from #", ""),
        ("select y: random(), z: y + 1, x from # using sample 5", "y z"),
        ("select * replace ($now as x), '{{ run_id }}' y, {{ ds }} z from #", "x y"),
        ("select x, current_date as y from #; select * rename (y as z) from #", "z"),
        ("select x, now() as y from #; select x, 1 as y from #", ""),
        ("select x, now() as y from #; select * exclude (y), x as y from #", ""),
        ("select now() as x from #; select a.x, b.x as y from s0 a, # b", "y"),
        ("select x, y from # union all select x, now() from #", "y"),
        ("select x, y from # union all by name select now() as y, x from #", "y"),
        ("with c(z, y) as (select now(), x from #) from c", "z"),
        ("select x, y, (select uuid()) z from #, (values (now(), 1)) v(y, w)", "y z"),
        ("select x from # where y < now() order by random(), x", ""),
        ("unpivot (select x, now() a from #) on a into name y value z", "z"),
    ],
)
def test_columns_that_vary_by_run(project, queries, varying):
    assert traced(varying_columns, queries) == varying


@pytest.mark.parametrize(
    ("queries", "summed"),
    [
        ("select x, y.sum() as z, sum from # group by all having avg(y) > 0", "z"),
        ("select x, avg(y) over () z from #; select x, z * 2 as y from #", "y"),
        ("pivot # on a, b in (1), c || d using sum(v) group by x, y", "z sample today"),
        ("select x, y from (pivot # on a using max(v)) order by sum(x), y", ""),
    ],
)
def test_columns_that_are_summed(project, queries, summed):
    assert traced(summed_columns, queries) == summed


def test_columns_are_followed_through_sparks_own_syntax(project):
    query = 'select x, sum(`v`) as y, "{{ now }}" z from # lateral view explode(l) t as v group by x'
    assert traced(summed_columns, query, dialect="spark") == "y"
    assert traced(varying_columns, query, dialect="spark") == "z"
