"""What is particular to MySQL and MariaDB. The test MySQL forbids LOAD DATA LOCAL, and MariaDB allows it."""

import json
import math
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from headrace import DataError, HeadraceError, Pipeline, PipelineError
from headrace.model.errors import AccessError
from headrace.stores.mysql import ordering, store
from tests.stores.driving import column, load, pairs, pipeline, read
from tests.stores.matrix import make_target, on


@pytest.fixture(params=on("mariadb", "mysql"))
def db(request, project):
    made = make_target(request, request.param)
    project.connection("target", made.conn)
    return made


on_mariadb = pytest.mark.parametrize("db", on("mariadb"), indirect=True)
on_mysql = pytest.mark.parametrize("db", on("mysql"), indirect=True)


def query(sql):
    return read(None, query=sql)


def _loads(db):
    return int(db.sql("SHOW GLOBAL STATUS LIKE 'Com_load'")[0][1])


@pytest.mark.parametrize("local_infile", [True, False])
def test_both_paths_keep_every_byte(db, project, local_infile):
    random = Random(1)
    texts = ["".join(random.choices('"",,\'\\\0\n\r\x1aN🎲', k=random.randrange(6))) for _ in range(3000)]
    rows = pa.table({"id": range(3000), "v": texts, "b": [random.randbytes(n % 300) for n in range(3000)]})
    project.connection("target", db.database.with_extra(local_infile=local_infile).json)
    db.sql("SET GLOBAL local_infile = 1")
    try:
        before = _loads(db)
        load(rows, "replace", key="id")
        assert _loads(db) - before == local_infile
    finally:
        db.sql(f"SET GLOBAL local_infile = {db.name == 'mariadb'}")
    assert db.records("t") == read() == rows.to_pylist()


@on_mariadb
def test_a_server_that_forbids_local_data_gets_inserts(db):
    db.sql("SET GLOBAL local_infile = 0")
    try:
        assert load(column(["x" * 900] * 3000), "replace", key="id") == (3000, 0, 0)
    finally:
        db.sql("SET GLOBAL local_infile = 1")


_REFUSED = [
    ("VARCHAR(3)", "abcdef"),
    ("CHAR(3)", "a "),
    ("TINYTEXT", "é" * 128),
    ("BINARY(3)", b"a"),
    ("TINYINT", 999),
    ("MEDIUMINT", 2**23),
    ("BIT(3)", 8),
    ("YEAR", 25),
    ("ENUM('a','b')", "A"),
    ("ENUM('a','b')", "1"),
    ("SET('a','b')", "b,a"),
    ("DOUBLE(5,2)", 1.239),
    ("DOUBLE", math.nan),
    ("DATETIME", datetime(2025, 1, 1, 0, 0, 0, 5)),
    ("DATETIME(2)", datetime(2025, 1, 1, 0, 0, 0, 5000)),
    ("TIMESTAMP NULL", datetime(1969, 1, 1, tzinfo=UTC)),
    ("TIME", timedelta(hours=839)),
    ("TIME", timedelta(milliseconds=1)),
]


def test_what_the_server_would_clip_or_respell_is_refused(db):
    db.sql(f"CREATE TABLE t (id INT, {', '.join(f'c{n} {type_}' for n, (type_, _) in enumerate(_REFUSED))})")
    for number, (_, value) in enumerate(_REFUSED):
        with pytest.raises(DataError, match=f'row 2, column "c{number}"'):
            load([{"id": 1, f"c{number}": None}, {"id": 2, f"c{number}": value}], "upsert", key="id")
    assert db.records("t") == []


def test_no_warning_is_ignored(db):
    db.sql("CREATE TABLE parent (id INT PRIMARY KEY)")
    db.sql(
        "CREATE TABLE t (id INT, v VARCHAR(5) CHARACTER SET latin1, p INT, needed INT NOT NULL, "
        "twice INT AS (id * 2) STORED, FOREIGN KEY (p) REFERENCES parent (id))"
    )
    for row, message in (
        ({"needed": 1, "v": "中"}, "Incorrect string value"),
        ({"needed": 1, "p": 7}, "foreign key"),
        ({"needed": 1, "twice": 7}, "generated column"),
        ({}, "needed"),
    ):
        with pytest.raises(DataError, match=message):
            load([{"id": 1, **row}], "upsert", key="id")
    assert db.records("t") == []
    load([{"id": 2, "needed": 1, "v": "é"}], "upsert", key="id")
    assert db.rows("t", "v", "twice") == [("é", 4)]


_KEPT = {
    "BIGINT UNSIGNED": 2**64 - 2,
    "MEDIUMINT": -(2**23),
    "INT(5) ZEROFILL": 42,
    "BOOLEAN": True,
    "BIT(1)": False,
    "BIT(12)": 2049,
    "YEAR": 2155,
    "FLOAT": 16777215.0,
    "DOUBLE(5,2)": 1.1,
    "DECIMAL(65,30)": Decimal("9" * 35 + "." + "0" * 29 + "1"),
    "DECIMAL(4,4) UNSIGNED": Decimal("0.0001"),
    "ENUM('a''b','c,(1)')": "a'b",
    "SET('a','b')": "a,b",
    "CHAR(3) CHARACTER SET latin1": "é",
    "BINARY(2)": b"\0\xff",
    "TIME": timedelta(hours=100),
    "TIME(6)": -timedelta(microseconds=1),
    "DATE": date(1, 1, 1),
    "DATETIME(3)": datetime(9999, 12, 31, 23, 59, 59, 999000),
    "TIMESTAMP(6) NULL": datetime(2025, 3, 9, 8, 30, 0, 1, UTC),
    "JSON": '{"a": [1, 0.25]}',
}


def test_the_types_of_own_tables_whatever_the_servers_settings(db):
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, {', '.join(f'c{n} {t}' for n, t in enumerate(_KEPT))})")
    row = {f"c{n}": value for n, value in enumerate(_KEPT.values())}
    rows = [{"id": 1, **row}, {"id": 2, **dict.fromkeys(row)}, {"id": 3, **row}]
    db.sql("SET GLOBAL time_zone = '+09:00', GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'")
    try:
        load(rows[:2], "upsert", key="id")
        assert load(rows, "upsert", key="id") == (1, 0, 0)
        assert read() == query("SELECT * FROM t ORDER BY -id DESC") == rows
    finally:
        db.sql("SET GLOBAL time_zone = '+00:00', GLOBAL sql_mode = DEFAULT")
    assert db.sql("SELECT c19 FROM t WHERE id = 1") == [(datetime(2025, 3, 9, 8, 30, 0, 1),)]


def test_times_of_day_and_flags_go_into_own_columns(db):
    db.sql("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, opens TIME, flag BOOLEAN)")
    load([{"id": 0, "opens": time(9, 30), "flag": True}], "upsert", key="id")
    assert db.sql("SELECT * FROM t") == [(0, timedelta(hours=9.5), 1)]


def test_types_that_mysql_lacks_come_back(db):
    row = {"id": 1, "at": datetime(2200, 1, 1, tzinfo=UTC), "opens": time(9), "doc": {"n": 2**62}}
    load([row], "upsert", key="id")
    assert read() == query("SELECT * FROM t") == [row | {"doc": f'{{"n":{2**62}}}'}]


@on_mysql
def test_json_that_mysql_would_change_is_refused(db):
    db.sql("CREATE TABLE t (id INT, v JSON)")
    for text in ('{"a": 12345678901234567.89}', '{"a": 1, "a": 2}'):
        with pytest.raises(DataError, match='row 2, column "v"'):
            load(column(["[18446744073709551615]", text], pa.json_()), "upsert", key="id")


def test_values_that_are_not_what_their_type_says_stop_a_read(db):
    db.sql("CREATE TABLE t (d DATE, m DATETIME, flag TINYINT(1))")
    db.sql("INSERT INTO t VALUES ('2025-01-01', NULL, 1), ('0000-00-00', '2025-00-01', 2)")
    for name, value, fixed in (("d", "0000-00-00", None), ("m", "2025-00-01", None), ("flag", "2", 2)):
        with pytest.raises(DataError, match=f'row 2, column "{name}": "?{value}') as caught:
            read(columns=[name])
        advice = caught.value.fix.partition(", as ")[2].removesuffix(".")
        assert query(f"SELECT {advice} AS x FROM t")[1] == {"x": fixed}


@on_mariadb
def test_long_rows_and_long_results_are_read_whole(db):
    db.sql("CREATE TABLE t AS SELECT repeat('é', seq * 40000) AS v, seq AS id FROM seq_0_to_2")
    whole = 2**24 - 1 - 17  # With its framing, exactly one full packet.
    for size in (whole // 2, whole // 2 + 4, 12_000_000):
        rows = query(f"SELECT repeat('a', {size}) AS a, repeat('b', {size} + id) AS b, id FROM t")
        assert rows == [{"a": "a" * size, "b": "b" * (size + n), "id": n} for n in range(3)]
    assert [len(row["v"]) for row in read()] == [0, 40000, 80000]
    many = query("SELECT seq, repeat('x', seq % 300) AS v FROM seq_1_to_60000")
    assert many == [{"seq": n, "v": "x" * (n % 300)} for n in range(1, 60001)]
    with pytest.raises(DataError, match="max_allowed_packet"):
        query("SELECT repeat('a', 100000000) AS v")


def test_a_collation_never_merges_keys(db):
    db.sql("CREATE TABLE t (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v VARCHAR(9))")
    with pytest.raises(DataError, match="collation"):
        load(pairs(("ab", "x"), ("AB", "x")), "upsert", key="id")
    load(pairs(("ab", "x")), "upsert", key="id")
    for key in ("AB", "áb", "ab "):
        with pytest.raises(DataError, match="collation"):
            load(pairs((key, "y")), "upsert", key="id")
    assert load(pairs(("ab", "X")), "upsert", key="id") == (0, 1, 0)

    db.sql("ALTER TABLE t DROP PRIMARY KEY")
    assert load(pairs(("ab", "X"), ("AB", "y")), "upsert", key="id") == (1, 0, 0)
    assert load(pairs(("AB", "z")), "replace", scope=["id"], takeover=True) == (1, 0, 1)
    assert db.rows("t", "id", "v") == [("AB", "z"), ("ab", "X")]


def test_another_unique_key_never_redirects_an_upsert(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT UNIQUE)")
    load(pairs((1, 1)), "upsert", key="id")
    with pytest.raises(DataError, match="Duplicate"):
        load(pairs((2, 1)), "upsert", key="id")
    assert db.rows("t", "id", "v") == [(1, 1)]


def test_long_keys_fit_or_are_refused(db):
    load([{"a": "🎲" * 380, "b": "🎲" * 380, "n": 1}], "upsert", key=["a", "b", "n"])
    with pytest.raises(DataError, match=r'column "b".*380 characters'):
        load([{"a": "a", "b": "b" * 381, "n": 1}], "upsert", key=["a", "b", "n"])


def test_a_widened_column_keeps_its_default_and_comment(db):
    db.sql("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v INT NOT NULL DEFAULT 7 COMMENT 'mine')")
    load(pairs((2**40, 2**40)), "upsert", key="id", evolve=True)
    db.sql("INSERT INTO t () VALUES ()")
    assert db.rows("t", "id", "v") == [(2**40, 2**40), (2**40 + 1, 7)]
    assert db.sql("SHOW FULL COLUMNS FROM t")[1][-1] == "mine"


def test_a_refused_value_adds_no_column(db):
    load(pairs((1, 1.5)), "replace")
    with pytest.raises(DataError, match="NaN"):
        load([{"id": 1, "v": math.nan, "extra": 1}], "replace")
    assert db.records("t") == pairs((1, 1.5))


def test_a_table_without_transactions_is_refused(db):
    db.sql("CREATE TABLE t (id INT, v INT) ENGINE = MyISAM")
    with pytest.raises(PipelineError, match=r"MyISAM[\s\S]*ENGINE = InnoDB"):
        load(pairs((1, 1)), "upsert", key="id")
    assert read() == []


def test_names_match_without_regard_to_case_and_without_a_default_database(db, project):
    db.sql("CREATE TABLE Orders (id INT, v INT)")
    project.connection("target", db.database.but(name="").url)
    for value in (1, 2):
        load(pairs((value, 1)), "replace", key="id", table=f"{db.database.name.upper()}.orders")
    assert db.rows("Orders", "id") == [(2,)]
    with pytest.raises(PipelineError, match="names no database"):
        load(pairs((1, 1)), "replace")


def test_a_query_changes_nothing(db):
    db.sql("CREATE TABLE t (id INT)")
    db.sql("CREATE FUNCTION adds() RETURNS INT BEGIN INSERT INTO t VALUES (1); RETURN 1; END")
    for sql in ("DROP TABLE t", "SELECT adds()", "SET @a = 1", "SELECT 1 INTO @a", "SELECT 1; DROP TABLE t"):
        with pytest.raises(PipelineError):
            query(sql)
    assert [list(row.values()) for row in query("SHOW TABLES")] == [["t"]]
    assert db.records("t") == []


def test_tls_and_logins(db, project):
    def encrypted(database):
        project.connection("target", database.json)
        return query("SHOW STATUS LIKE 'Ssl_cipher'")[0]["Value"] != ""

    assert encrypted(db.database)
    assert encrypted(db.database.with_tls())
    assert encrypted(db.database.with_extra(ssl=json.dumps({"ca": str(db.database.ca)})))
    assert not encrypted(db.database.with_extra(ssl_mode="DISABLED"))
    for refused in (db.database.with_extra(ssl_mode="VERIFY_CA"), db.database.but(password="wrong")):
        with pytest.raises(AccessError):
            encrypted(refused)


@on_mariadb
def test_a_user_with_few_grants(db, project):
    name = db.database.name
    db.sql(f"CREATE USER {name} IDENTIFIED BY 'pässword'")
    db.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, CREATE TEMPORARY TABLES ON {name}.* TO {name}")
    project.connection("target", db.database.but(login=name, password="pässword").url)
    load(pairs((1, 1), (2, 2)), "replace", key="id")
    assert load(pairs((2, 3), (3, 3)), "replace", key="id") == (1, 1, 1)


@on_mariadb
def test_a_connection_cut_among_the_rows(db, project, proxy):
    link = db.through(proxy)
    project.connection("target", link.connection.url)
    link.cut_before(b"row 40000")
    load(column([f"row {n}" for n in range(60000)]), "append")
    assert (link.cuts, db.sql("SELECT count(*), count(DISTINCT id) FROM t")) == (1, [(60000, 60000)])


def _ask_for_a_file(listener, path):
    """A mock server that lets anyone in, and answers the first statement by asking for a file."""
    link, _ = listener.accept()
    greeting = b"\n8.4.0\0" + b"\1\0\0\0" + b"12345678\0" + b"\xff\xf7" + b"\x2d\2\0\0\0\x15" + bytes(10)
    heard = b""
    with link:
        for number, packet in (
            (0, greeting + b"123456789012\0"),
            (2, bytes(7)),
            (1, bytes(7)),
            (1, b"\xfb" + path),
        ):
            link.sendall(len(packet).to_bytes(3, "little") + bytes([number]) + packet)
            heard += link.recv(65536)
        return heard + b"".join(iter(lambda: link.recv(65536), b""))


def test_the_server_is_sent_no_file(project):
    private = project.write("private.txt", "not for the server")
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(20)
        heard = pool.submit(_ask_for_a_file, listener, bytes(private))
        p = Pipeline("job")
        p.table("t", f"mysql://me@127.0.0.1:{listener.getsockname()[1]}/db", "t")
        with pytest.raises(HeadraceError, match="asked for a file"):
            p.run()
        assert b"not for the server" not in heard.result()


@on_mariadb
def test_hundreds_of_text_columns(db):
    def row(id_, text):
        return {"id": id_} | {f"c{n}": text for n in range(450)}

    load([row(1, "short")], "upsert", key="id")
    assert load([row(1, "other"), row(2, None)], "upsert", key="id") == (1, 1, 0)
    with pytest.raises(HeadraceError, match="Row size"):
        load([row(3, "x" * 30)], "upsert", key="id")
    assert read() == [row(1, "other"), row(2, None)]


def test_the_end_of_the_day_is_kept(db):
    rows = column([86_400 * 10**6, 1, None], pa.time64("us"))
    load(rows, "upsert", key="id")
    assert db.sql("SELECT v FROM t WHERE id = 0") == [(timedelta(hours=24),)]
    p = Pipeline("back")
    p.table("t", "target", "t")
    p.sql("texts", "select v::varchar as v from t order by id")
    assert [row["v"] for row in p.run(given={}).rows("texts")] == ["24:00:00", "00:00:00.000001", None]


@pytest.mark.parametrize("changed", [3, 40])
def test_many_rows_are_sifted_before_they_are_merged(db, monkeypatch, changed):
    monkeypatch.setattr(store, "_LEAST_ROWS_PREFILTERED", 10)
    load(pairs(*((n, "a") for n in range(50))), "upsert", key="id")
    rows = pairs(*((n, "a" if n >= changed else None if n else "A") for n in range(52)))
    assert load(rows, "upsert", key="id") == (2, changed, 0)
    assert db.records("t") == rows


def test_invisible_columns_are_read(db):
    db.sql("CREATE TABLE t (id INT, v INT INVISIBLE DEFAULT 7)")
    db.sql("INSERT INTO t VALUES (1)")
    assert read() == pairs((1, 7))


@contextmanager
def _server_with(db, setting):
    db.sql(f"SET GLOBAL {setting} = 1")
    try:
        yield
    finally:
        db.sql(f"SET GLOBAL {setting} = 0")


@on_mysql
def test_a_server_that_requires_primary_keys(db):
    with _server_with(db, "sql_require_primary_key"):
        load(pairs((1, "a")), "upsert", key="id")
        assert load(pairs((1, "b"), (2, "b")), "upsert", key="id") == (1, 1, 0)
        with pytest.raises(PipelineError, match="give the load a key"):
            load(pairs((1, "a")), "replace", table="keyless")


@on_mariadb
def test_a_server_that_allows_only_innodb(db, project):
    strict = db.database.with_extra(init_command="SET enforce_storage_engine = InnoDB")
    project.connection("target", strict.json)
    with _server_with(db, "innodb_force_primary_key"):
        load(pairs((1, "a")), "upsert", key="id")
        assert load(pairs((1, "b"), (2, "b")), "upsert", key="id") == (1, 1, 0)


@on_mysql
def test_a_key_that_the_server_adds_is_no_column(db):
    with _server_with(db, "sql_generate_invisible_primary_key"):
        load(pairs((1, "a")), "replace")
        assert load(pairs((2, "b")), "replace") == (1, 0, 1)
    assert read() == pairs((2, "b"))
    assert load(pairs((2, "c")), "replace", key="id") == (0, 1, 0)


@on_mariadb
def test_a_run_logs_in_once_and_its_reads_stay_read_only(db, project):
    def logins():
        return int(db.sql("SHOW GLOBAL STATUS LIKE 'Connections'")[0][1])

    db.sql("CREATE SEQUENCE numbers")
    p = Pipeline("job")  # With no Python step, before which the pool is closed.
    p.load(p.sql("t", "select 1 as id, 'a' as v"), "target", mode="upsert", key="id", name="load")
    p.table("after", "target", query="SELECT nextval(numbers) AS n", after="load")
    idle, before = -logins() + logins(), logins()
    with pytest.raises(HeadraceError, match="READ ONLY"):
        p.run()
    assert logins() - before - idle == 1
    assert db.records("t") == pairs((1, "a"))


@on_mysql
def test_long_json_numbers_go_through_load_data(db):
    db.sql("CREATE TABLE t (id INT, v JSON)")
    with _server_with(db, "local_infile"):
        load(column(["[18446744073709551615]"], pa.json_()), "upsert", key="id")
    assert read() == pairs((0, "[18446744073709551615]"))


@on_mariadb
def test_scattered_keys_are_sent_in_order(db, monkeypatch):
    monkeypatch.setattr(ordering, "_LEAST_ROWS", 10)
    db.sql(
        "CREATE TABLE t (id VARCHAR(3) PRIMARY KEY, arrival INT AUTO_INCREMENT UNIQUE, f DOUBLE, b BLOB, "
        "d DECIMAL(38, 9), at DATETIME(6), n BIGINT UNSIGNED)"
    )
    row = {
        "f": 0.1,
        "b": b"\0",
        "d": Decimal("-1.000000001"),
        "at": datetime(1, 1, 1, 0, 0, 0, 1),
        "n": 2**63 - 1,
    }
    rows = [{"id": f"{n * 7 % 20:02}", **row} for n in range(20)]
    with pytest.raises(DataError, match='row 21, column "id"'):
        load([*rows, {"id": "0000"}], "upsert", key="id")
    load(rows, "upsert", key="id")
    found = sorted(db.records("t"), key=lambda record: record.pop("arrival"))
    assert found == sorted(rows, key=lambda row: row["id"])


@on_mariadb
def test_rows_past_the_checksum_are_counted(db, monkeypatch):
    monkeypatch.setattr(store, "_ROWS_CHECKSUMMED", 2)
    p = pipeline(pairs(*((n, "a") for n in range(5))), "replace")
    assert [p.run()["load"].status for _ in range(2)] == ["done", "unchanged"]
    db.sql("DELETE FROM t WHERE id = 4")
    assert [p.run()["load"].status for _ in range(2)] == ["done", "unchanged"]
