"""Public files that other programs wrote, checked against their own expected values or another reader."""

import csv
import json
from datetime import date, datetime
from decimal import Decimal as D

import duckdb
import openpyxl
import pytest

from headrace.rows.types import quoted
from tests.project import DATA, real_input

SPECTRUM = sorted((DATA / "csv-spectrum" / "csvs").glob("*.csv"))
PARQUET = sorted((DATA / "parquet-testing").glob("*.parquet"))
EVERYDAY = {
    "ages_CovidFaelle_Timeline.csv": {"decimal": ",", "date_format": "%d.%m.%Y %H:%M:%S"},
    "abs_6202021.xlsx": {"sheet": "Data1", "header": 10},
    "github_issues_5pages.json": {"records": "*.response"},
}
SOURCES = [(path, {}) for path in SPECTRUM + PARQUET] + [
    (DATA / "everyday" / name, options) for name, options in EVERYDAY.items()
]


@pytest.fixture(autouse=True)
def real_inputs():
    for folder in ("csv-spectrum", "parquet-testing", "everyday", "county_cases"):
        real_input(folder)


def everyday(files, name):
    return files.read(DATA / "everyday" / name, **EVERYDAY[name]).to_pylist()


def test_the_files_are_there():
    assert (len(SPECTRUM), len(PARQUET)) == (11, 31)


@pytest.mark.parametrize("path", SPECTRUM, ids=lambda path: path.stem)
def test_csv_spectrum(files, path):
    expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
    assert [{k: str(v) for k, v in row.items()} for row in files.read(path).to_pylist()] == expected


@pytest.mark.parametrize("path", PARQUET, ids=lambda path: path.stem)
def test_parquet_agrees_with_duckdb(files, path):
    table = files.read(path)
    with duckdb.connect() as db:
        db.register("ours", table)
        assert repr(db.sql("from ours").fetchall()) == repr(db.read_parquet(str(path)).fetchall())
    if (expected := path.with_name(f"{path.stem}_expect.csv")).exists():
        found = [["" if v is None else str(v) for v in row.values()] for row in table.to_pylist()]
        assert found == list(csv.reader(expected.read_text("utf-8").splitlines()))[1:]


def test_austrian_cases(files):
    text = (DATA / "everyday" / "ages_CovidFaelle_Timeline.csv").read_text("utf-8-sig")
    expected = [
        [datetime.strptime(at, "%d.%m.%Y %H:%M:%S"), state, *(D(n.replace(",", ".")) for n in numbers)]
        for at, state, *numbers in list(csv.reader(text.splitlines(), delimiter=";"))[1:]
    ]
    assert [list(row.values()) for row in everyday(files, "ages_CovidFaelle_Timeline.csv")] == expected


def test_australian_hours(files):
    sheet = openpyxl.load_workbook(DATA / "everyday" / "abs_6202021.xlsx")["Data1"]
    expected = [
        [day.date(), *(n and D(repr(n)) for n in numbers)]
        for day, *numbers in sheet.iter_rows(min_row=11, max_col=8, values_only=True)
        if day
    ]
    assert [list(row.values()) for row in everyday(files, "abs_6202021.xlsx")] == expected
    assert len(expected) == 148
    with pytest.raises(Exception, match="skip_after_header=9 to leave it out, header=10"):
        files.read(DATA / "everyday" / "abs_6202021.xlsx", sheet="Data1")


def test_github_issues(files):
    pages = json.loads((DATA / "everyday" / "github_issues_5pages.json").read_bytes())
    expected = [issue for page in pages for issue in page["response"]]
    for issue in expected:
        issue.update({key: datetime.fromisoformat(issue[key]) for key in ("created_at", "updated_at")})
    assert everyday(files, "github_issues_5pages.json") == expected


@pytest.mark.parametrize("name", ["2020-04", "2020-11", "2021-10-10"])
def test_county_cases(files, name):
    path = DATA / "county_cases" / f"datelazi_{name}.json"
    column = "countyInfectionsNumbers"
    table = files.read(
        path, records="historicalData.*", encoding="latin-1", columns={column: "MAP(VARCHAR, BIGINT)"}
    )
    days = json.loads(path.read_text("latin-1"), strict=False)["historicalData"]
    assert table["_key"].to_pylist() == list(map(date.fromisoformat, days))
    assert table[column].to_pylist(maps_as_pydicts="strict") == [day.get(column) for day in days.values()]


def test_every_file_loads_into_duckdb_and_postgres(project, postgres):
    project.connection("pg", postgres.url)
    steps = """
p.file("t{n}", {path!r}, **{options})
p.export("t{n}", "read{n}.parquet")
p.load("t{n}", mode="replace")
p.load("t{n}", "pg", mode="replace")
"""
    project.pipeline("".join(steps.format(n=n, path=str(p), options=o) for n, (p, o) in enumerate(SOURCES)))
    project.cli("run", "job")
    with duckdb.connect(project.warehouse) as db:
        for n, (path, _) in enumerate(SOURCES):
            read = f"from 'read{n}.parquet'"
            differences = f"({read} except all from t{n}) union all (from t{n} except all {read})"
            assert db.sql(differences).fetchall() == [], path.name
            filled = "select " + ", ".join(f"count({quoted(name)})" for name in db.sql(read).columns)
            assert postgres.sql(f"{filled} from t{n}") == db.sql(f"{filled} {read}").fetchall(), path.name
