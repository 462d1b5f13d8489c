"""What is particular to MongoDB."""

import json
import re
import threading
import uuid
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import bson
import pyarrow as pa
import pytest
from bson import Binary, DatetimeMS, Decimal128, Int64, MinKey, ObjectId, Regex, Timestamp
from bson.codec_options import CodecOptions, TypeRegistry
from bson.raw_bson import RawBSONDocument
from pymongo.collection import Collection

from headrace import AccessError, DataError, Pipeline, PipelineError
from headrace.model import retries
from headrace.model.errors import TransientError
from headrace.stores.mongodb import lease, to_bson
from tests.project import counts
from tests.servers import ports
from tests.stores.driving import column, load, pairs, pipeline, read
from tests.stores.matrix import make_target, on


def _connected(request, project):
    made = make_target(request, request.param)
    project.connection("target", made.conn)
    return made


@pytest.fixture(params=on("mongodb"))
def mongo(request, project):
    return _connected(request, project)


@pytest.fixture(params=on("mongodb_standalone"))
def alone(request, project):
    return _connected(request, project)


def _documents(target, name="t"):
    return list(target.db[name].find({}, {"_id": 0}).sort("id"))


@contextmanager
def _failing(target, commands, times=1, **how):
    data = {"failCommands": commands, "appName": "headrace", **how}
    target.db.client.admin.command("configureFailPoint", "failCommand", mode={"times": times}, data=data)
    try:
        yield
    finally:
        target.db.client.admin.command("configureFailPoint", "failCommand", mode="off")


# Reading


def test_the_last_document_counts_as_much_as_the_first(mongo):
    documents = [{"_id": n, "mixed": 1, "n": 1} for n in range(20_000)]
    documents[-2]["mixed"] = "1"
    documents[-1] |= {"coupon": "LAST", "mixed": 2.5, "n": 0.5}
    mongo.db.t.insert_many(documents)
    assert read()[-3:] == [
        {"_id": 19_997, "mixed": "1", "n": 1.0, "coupon": None},
        {"_id": 19_998, "mixed": '"1"', "n": 1.0, "coupon": None},
        {"_id": 19_999, "mixed": "2.5", "n": 0.5, "coupon": "LAST"},
    ]


def test_types_that_are_read(mongo):
    id_, at, uid = ObjectId(), datetime(2025, 1, 2, 3, 4, 5, 6000, UTC), uuid.uuid4()
    first = {
        "_id": id_,
        "at": at,
        "uid": Binary.from_uuid(uid),
        "price": Decimal128("1.25"),
        "big": 2**53 + 1,
    }
    mongo.db.t.insert_many([first | {"doc": {"by": [id_]}}, {"price": 7, "big": 0.5}])
    one, other = read(columns=["_id", "AT", "uid", "price", "big", "doc"])
    assert one == {
        "_id": str(id_),
        "at": at,
        "uid": uid,
        "price": Decimal("1.25"),
        "big": "9007199254740993",
        "doc": f'{{"by":[{{"$oid":"{id_}"}}]}}',
    }
    assert (other["price"], other["big"]) == (7, "0.5")
    with pytest.raises(PipelineError, match='Did you mean "price"'):
        read(columns="prise")


def test_a_copy_keeps_documents_as_they_are(mongo):
    odd = [
        Regex("a.", "i"),
        Timestamp(1, 2),
        MinKey(),
        Binary(b"x", 128),
        DatetimeMS(-(10**15)),
        float("nan"),
    ]
    for n in range(2):
        mongo.db.source.insert_one(
            {
                "owner": ObjectId(),
                "hex": str(ObjectId()),
                "at": datetime(1960 + 60 * n, 1, 2, 3, 4, 5, 6000),
                "price": Decimal128("12.50"),
                "big": Int64(2**60),
                "mixed": [ObjectId(), "x"][n],
                "nested": {
                    "a.b": None,
                    "$c": [{"at": datetime(2025, 1, 2)}, Decimal128("NaN"), 1.0],
                    "odd": odd,
                },
                **({"sparse": True} if n else {}),
            }
        )

    def raw(name):
        options = bson.CodecOptions(RawBSONDocument)
        return [document.raw for document in mongo.db.get_collection(name, options).find().sort("_id")]

    p = Pipeline("copy")
    p.table("source", "target", "source")
    p.load("source", "target", "t", mode="replace", key="_id", name="load")
    p.run()
    assert raw("t") == raw("source")
    assert counts(p.run(full=True), "load") == (0, 0, 0)
    mongo.db.source.update_one(
        {"sparse": True}, {"$set": {"hex": 7, "owner": ObjectId(), "mixed": ObjectId()}}
    )
    assert counts(p.run(), "load") == (0, 1, 0)
    assert raw("t") == raw("source")


def test_object_ids_survive_picking_the_latest_row(mongo):
    owner = ObjectId()
    mongo.db.source.insert_many({"owner": owner, "n": n} for n in (1, 2))
    p = Pipeline("copy")
    p.table("source", "target", "source", columns=["owner", "n"])
    p.load("source", "target", "t", mode="upsert", key="owner", latest="n")
    p.run()
    assert _documents(mongo) == [{"owner": owner, "n": 2}]


def test_filters_and_aggregations_take_values_as_values(mongo, project):
    tricky = 'x", "$ne": "\\'
    mongo.db.t.insert_many(
        {"_id": n, "v": tricky if n % 2 else "x", "at": datetime(2025, 1, n, 16)} for n in range(1, 6)
    )
    project.variable("wanted", tricky)
    project.variable("any", ".*")
    p = Pipeline("job", "@daily", timezone="Asia/Taipei")
    p.table("a", "target", "t", columns="_id", where='{"v": {{ var.value.wanted }}}')
    p.table("b", "target", "t", columns="_id", where='{"at": {"$gte": $start, "$lt": $end}}')
    p.table("c", "target", "t", columns="_id", where='{"v": {"$regex": "^{{ var.value.any }}"}}')
    p.table("d", "target", "t", columns="_id", where='{"v": {"$regex": "^x", "$ne": "x"}, "_id": {"$lt": 3}}')
    stages = '[{"$match": {"at": {"$gte": {"$date": "{{ ds }}T00:00:00Z"}}}}, {"$count": "n"}]'
    p.table("e", "target", query=f'{{"aggregate": "t", "pipeline": {stages}}}')
    result = p.run(given={}, start="2025-01-03")
    assert [[row["_id"] for row in result.rows(name)] for name in "abcd"] == [[1, 3, 5], [2], [], [1]]
    assert result.rows("e") == [{"n": 3}]


def test_sql_runs_on_a_quiet_day(mongo):
    mongo.insert("t", at=datetime(2020, 1, 1), order={"amount": 5})
    p = Pipeline("job", "@daily")
    p.table("t", "target", "t", where='{"at": {"$gte": $start}}')
    p.sql("total", """select count(*) as n, sum("order".amount::int) as amount from t""")
    assert p.run(given={}).rows("total") == [{"n": 0, "amount": None}]


def test_queries_that_are_refused(mongo, project):
    mongo.insert("t", v=1)
    project.variable("field", "$v")
    for options, message in (
        ({"where": "v = 1"}, "Extended JSON"),
        ({"where": '{"v": {$gte: 1}}'}, "double quotes"),
        ({"where": '{"v": {"$gte": "$start"}}'}, "without them"),
        ({"where": '{"v": 1, "v": 2}'}, "twice"),
        ({"where": '{"v": {"$oid": "zz"}}'}, "Extended JSON"),
        ({"where": '{"v": {"$nope": 1}}'}, r"\$nope"),
        ({"where": '{"{{ var.value.field }}": 1}'}, "cannot name a field"),
        ({"where": '{"$expr": {"$eq": ["$v", "{{ var.value.field }}"]}}'}, "as a field"),
        ({"where": '{"$where": "this.v == {{ ds }}"}'}, "as code"),
        ({"table": None, "query": '{"aggregate": "t", "pipeline": [{"$out": "u"}]}'}, r"cannot use \$out"),
        ({"table": None, "query": '{"aggregate": "tt", "pipeline": []}'}, 'Did you mean "t"'),
        ({"table": None, "query": '{"delete": "t"}'}, '"delete"'),
    ):
        with pytest.raises(PipelineError, match=message):
            read(**options)
    assert mongo.tables() == ["t"]


# Writing


def test_only_changed_documents_are_written(mongo):
    def rows(*values):
        return [{"dateFor": date(2021, 4, day), "-": 0, "IS": value} for day, value in enumerate(values, 1)]

    load(rows(1, 2, 3), "replace", key="dateFor")
    with mongo.db.t.watch(max_await_time_ms=50) as changes:
        assert load(rows(1, 5, 3, 4), "replace", key="dateFor") == (1, 1, 0)
        mongo.delete("t", IS=1)
        seen = [next(changes) for _ in range(3)]
    assert [change["operationType"] for change in seen] == ["update", "insert", "delete"]
    assert seen[0]["updateDescription"]["updatedFields"] == {"IS": 5}
    assert mongo.db.t.index_information()["dateFor_1"]["unique"]
    assert read(columns=["dateFor", "-", "IS"]) == rows(1, 5, 3, 4)[1:]


def test_dots_and_dollars_in_names_are_updated_as_names(mongo):
    load([{"id": 1, "a.b": 1, "$c": "x", "d.e": 1, "v": "$id"}], "upsert", key="id")
    assert load([{"id": 1, "a.b": 2, "$c": "$id", "d.e": None, "v": "$$NOW"}], "upsert", key="id") == (
        0,
        1,
        0,
    )
    assert _documents(mongo) == [{"id": 1, "a.b": 2, "$c": "$id", "v": "$$NOW"}]
    assert read(columns=["a.b", "$c"]) == [{"a.b": 2, "$c": "$id"}]
    with pytest.raises(PipelineError, match=r'"a\.b" cannot be a key'):
        load([{"a.b": 1}], "upsert", key="a.b", table="u")


def test_an_id_column(mongo):
    load([{"_id": 1, "id": 1}], "upsert", key="id")
    mongo.db.t.update_one({}, {"$set": {"note": "mine"}})
    assert load([{"_id": 2, "id": 1}], "upsert", key="id") == (0, 1, 0)
    assert mongo.records("t") == [{"_id": 2, "id": 1, "note": "mine"}]
    with pytest.raises(PipelineError, match="rename"):
        load([{"_id": 1}], "history", key="_id", table="u")


def test_values_that_bson_cannot_hold(mongo):
    at = datetime(2025, 1, 1)
    for rows, message in (
        (column([at, at.replace(microsecond=1)]), r'row 2, column "v".*00\.000001[\s\S]*date_trunc'),
        (column([[at.replace(microsecond=1)]]), "milliseconds"),
        (column(['{"a": 1, "a": 2}'], pa.json_()), "same field twice"),
        (column(['{"a\\u0000": 1}'], pa.json_()), 'row 1, column "v"'),
        (column(["x" * 2**24]), "16 MiB"),
    ):
        with pytest.raises(DataError, match=message):
            load(rows, "upsert", key="id")
    assert "t" not in mongo.tables()


def test_json_intervals_and_signed_zeros_are_exact(mongo):
    doc = '{"big": 18446744073709551616, "fine": 0.12345678901234567890, "no": {"$date": 5, "x": 1}, "f": %s}'

    def rows(flag, zero):
        values = {"doc": pa.array([doc % flag], pa.json_()), "span": [timedelta(microseconds=1)], "z": [zero]}
        return pa.table({"id": [1], **values})

    load(rows("1", 0.0), "upsert", key="id")
    assert (
        load(rows("true", 0.0), "upsert", key="id")
        == load(rows("true", -0.0), "upsert", key="id")
        == (0, 1, 0)
    )
    assert _documents(mongo)[0]["doc"] == {
        "big": Decimal128(str(2**64)),
        "fine": Decimal128("0.12345678901234567890"),
        "no": {"$date": 5, "x": 1},
        "f": True,
    }
    assert read()[0]["span"] == pa.MonthDayNano([0, 0, 1000])


def test_a_users_collection_takes_any_fields_and_keeps_its_own(mongo):
    id_ = ObjectId()
    mongo.db.t.insert_many([{"_id": id_, "Code": 7, "note": "mine"}, {"Code": 8, "v": [1]}])
    assert load([{"_id": str(id_), "v": "a"}], "upsert", key="_id") == (0, 1, 0)
    with pytest.raises(DataError, match=r'column "Code": the key "7"'):
        load([{"code": "7"}], "upsert", key="code", evolve=True)
    rows = [{"code": 7.0, "extra": 1}, {"code": 9.0, "extra": 2}]
    assert load(rows, "upsert", key="code", evolve=True) == (1, 1, 0)
    assert mongo.records("t")[0] == {"_id": id_, "Code": 7, "note": "mine", "v": "a", "extra": 1}
    assert [row["v"] for row in read()] == ['"a"', "[1]", None]


def test_a_validator_and_an_index_survive_and_a_refusal_leaves_the_old_rows(mongo):
    mongo.db.create_collection("t", validator={"v": {"$gt": 0}}).create_index("v", unique=True)
    load(pairs((1, 1)), "replace")
    for rows, message in (
        (pairs((2, 2), (3, -1)), "validation.*-1"),
        (pairs((2, 2), (3, 2)), "duplicate key"),
    ):
        with pytest.raises(DataError, match=message):
            load(rows, "replace")
        assert mongo.rows("t", "id", "v") == [(1, 1)]


def test_a_key_of_two_columns_over_several_chunks(mongo, monkeypatch):
    def rows(ids, changed=()):
        return [{"a": n % 7, "b": f"k{n // 7}", "v": n + (n in changed)} for n in ids]

    monkeypatch.setattr(to_bson, "CHUNK", 20)
    load(rows(range(90)), "replace", key=["a", "b"])
    assert load(rows(range(5, 100), {6, 50}), "replace", key=["a", "b"]) == (10, 2, 5)
    assert mongo.rows("t", "v") == sorted((row["v"],) for row in rows(range(5, 100), {6, 50}))


def test_a_fraction_changed_by_hand_is_put_right(mongo):
    p = pipeline(pairs((1, 1.25)), "replace", key="id")
    p.run()
    mongo.db.t.update_one({}, {"$set": {"v": 1.5}})
    assert counts(p.run(), "load") == (0, 1, 0)


# Faults


def test_a_load_that_outlasts_a_transaction_says_what_to_do(mongo, project):
    load(pairs((1, "a")), "upsert", key="id")
    admin = mongo.db.client.admin
    admin.command({"setParameter": 1, "transactionLifetimeLimitSeconds": 1})
    try:
        slow = {"blockConnection": True, "blockTimeMS": 2500}
        with _failing(mongo, ["aggregate"], **slow), pytest.raises(DataError, match="transactions=false"):
            load(pairs((2, "b")), "upsert", key="id")
        assert mongo.rows("t", "id") == [(1,)]
        project.connection("target", mongo.server.with_extra(transactions=False).url)
        with _failing(mongo, ["aggregate"], **slow):
            assert load(pairs((2, "b")), "upsert", key="id") == (1, 0, 0)
    finally:
        admin.command({"setParameter": 1, "transactionLifetimeLimitSeconds": 60})


def test_a_stalled_load_is_taken_over_and_cannot_commit(mongo, monkeypatch):
    load(pairs((1, "old")), "upsert", key="id")
    stalled, resume, errors = threading.Event(), threading.Event(), []
    bulk_write = Collection.bulk_write

    def stalling(collection, *args, **options):
        result = bulk_write(collection, *args, **options)
        if not stalled.is_set():
            stalled.set()
            resume.wait(60)
        return result

    def slow_load():
        with pytest.raises(TransientError) as raised:
            load(pairs((1, "stalled"), (2, "stalled")), "upsert", key="id")
        errors.append(raised.value)

    monkeypatch.setattr(Collection, "bulk_write", stalling)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)
    monkeypatch.setattr(lease.Lease, "_keep", lambda *_: None)
    monkeypatch.setattr(retries, "_TRANSIENT_PAUSES", ())
    thread = threading.Thread(target=slow_load)
    thread.start()
    try:
        assert stalled.wait(60)
        assert load(pairs((1, "new")), "upsert", key="id") == (0, 1, 0)
    finally:
        resume.set()
        thread.join()
    assert errors
    assert mongo.rows("t", "id", "v") == [(1, "new")]


def _stopped_at(monkeypatch, operation, rows, mode):
    """Runs a load up to its first such write of rows."""
    bulk_write = Collection.bulk_write

    def stopping(collection, batch, **options):
        if collection.name == "t" and type(batch[0]).__name__ == operation:
            if operation == "InsertOne":
                bulk_write(collection, batch[:1], **options)
            raise DataError("stopped")
        return bulk_write(collection, batch, **options)

    with monkeypatch.context() as patch, pytest.raises(DataError, match="stopped"):
        patch.setattr(Collection, "bulk_write", stopping)
        load(rows, mode, key="id")


@pytest.mark.parametrize("mode", ["replace", "history"])
def test_a_first_load_stopped_midway_converges(alone, monkeypatch, mode):
    _stopped_at(monkeypatch, "InsertOne", pairs((1, "a"), (2, "b")), mode)
    assert alone.rows("t", "id") == [(1,)]
    assert load(pairs((1, "a"), (2, "b")), mode, key="id") == (1, 0, 0)
    assert alone.rows("t", "id") == [(1,), (2,)]


def test_history_stopped_midway_has_no_gap_or_overlap(alone, monkeypatch):
    load(pairs((1, "a"), (2, "a"), (3, "a")), "history", key="id")
    _stopped_at(monkeypatch, "UpdateMany", pairs((1, "b"), (2, "b"), (3, "b")), "history")
    load(pairs((1, "b"), (2, "a")), "history", key="id")
    versions = alone.rows("t", "id", "valid_from", "valid_to", "v")
    first, second, third = sorted({row[1] for row in versions})
    assert versions == [
        (1, first, second, "a"),
        (1, second, None, "b"),
        (2, first, second, "a"),
        (2, second, third, "b"),
        (2, third, None, "a"),
        (3, first, second, "a"),
        (3, second, third, "b"),
    ]


def test_a_cut_insert_without_transactions_adds_each_row_once(alone, project, proxy):
    link = alone.through(proxy)
    project.connection("target", link.connection.url)
    link.cut_after(re.escape(b"insert\0"))
    load(pairs((1, "a"), (2, "b")), "replace", key="id")
    assert (link.cuts, alone.rows("t", "id")) == (1, [(1,), (2,)])


# Connections


def test_tls_and_airflows_extras(mongo, project):
    mongo.insert("t", _id=1)
    secure = mongo.server.with_extra(ssl="True", srv=False)
    for server in (mongo.server.with_tls(), secure.with_extra(allow_insecure=True)):
        for form in (server.url, server.json):
            project.connection("target", form)
            assert read() == [{"_id": 1}]
    project.connection("target", secure.json)
    with pytest.raises(AccessError, match="tlsCAFile"):
        read()


def test_bad_connections(mongo, project, monkeypatch):
    monkeypatch.setattr(retries, "_TRANSIENT_PAUSES", ())
    with ports.reserve() as closed:
        for server, error, message in (
            (mongo.server.but(password="wr0ng-one"), AccessError, "Authentication failed"),
            (mongo.server.with_extra(tlsCAFiel="x"), PipelineError, "(?i)tlsCAFiel"),
            (mongo.server.but(name=""), PipelineError, "names no database"),
            (mongo.server.but(port=closed), TransientError, "refused"),
        ):
            project.connection("target", server.json)
            with pytest.raises(error, match=message) as raised:
                read()
            assert server.password not in str(raised.value)


def test_the_read_write_role_is_enough(mongo, project):
    for role in ("readWrite", "read"):
        mongo.db.command("createUser", role, pwd="pass-word", roles=[role])

    def log_in(role):
        user = mongo.server.but(login=role, password="pass-word").with_extra(authSource=mongo.db.name)
        project.connection("target", user.url)

    log_in("readWrite")
    dead = {
        "_id": {"lock": "t"},
        "holder": {"id": Binary.from_uuid(uuid.uuid4())},
        "renewed": datetime(2020, 1, 1),
    }
    mongo.db["_headrace_layouts"].insert_one(dead)
    load(pairs((1, "a")), "replace", key="id")
    assert load([{"id": 2, "extra": 1}], "replace", key="id", evolve=True) == (1, 0, 1)
    log_in("read")
    query = '{"aggregate": "t", "pipeline": [{"$project": {"_id": 0}}]}'
    assert json.loads(project.cli("query", "--conn", "target", "--format", "json", query).stdout) == [
        {"id": 2, "extra": 1}
    ]
    with pytest.raises(AccessError):
        load(pairs((3, "c")), "upsert", key="id")


def test_documents_are_what_the_driver_would_write(mongo):
    values = {
        "whole": [2**31 - 1, 2**31, -(2**31), -(2**31) - 1],
        "price": [Decimal("1.50"), Decimal("-0.01"), Decimal("0.00"), Decimal("9" * 32 + ".99")],
        "small": [Decimal("1.5"), Decimal("-2.0"), Decimal("0.0"), Decimal("9" * 32 + ".9")],
        "text": ["", "é\0", "x", "y"],
        "bytes": [b"", b"\0", b"x", b"y"],
        "at": [datetime(1960 + n, 1, 1, 0, 0, 0, 1000) for n in range(4)],
    }
    flat = [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
    flat.insert(2, dict.fromkeys(values))
    rows = [{"id": n, **row, "one": row, "many": [*flat * n, None]} for n, row in enumerate(flat)]
    load(rows, "upsert", key="id")
    decimals = CodecOptions(type_registry=TypeRegistry(fallback_encoder=Decimal128))
    expected = [{name: value for name, value in row.items() if value is not None} for row in rows]
    assert list(map(bson.encode, _documents(mongo))) == [
        bson.encode(row, False, decimals) for row in expected
    ]
    assert read(columns=list(rows[0])) == rows


def test_the_end_of_the_day_is_kept(mongo):
    load(column([86_400 * 10**6], pa.time64("us")), "upsert", key="id")
    assert mongo.rows("t", "v") == [("24:00:00",)]
    p = Pipeline("back")
    p.table("t", "target", "t")
    p.sql("texts", "select typeof(v) || v as v from t")
    assert p.run(given={}).rows("texts") == [{"v": "TIME24:00:00"}]


def test_a_partial_index_does_not_serve_a_key(mongo):
    mongo.db.t.insert_one({"id": 1, "v": "a"})
    mongo.db.t.create_index("id", partialFilterExpression={"v": "b"})
    assert load(pairs((1, "c")), "upsert", key="id") == (0, 1, 0)
    assert mongo.db.t.index_information()["_headrace_key"]["key"] == [("id", 1)]


def test_a_capped_collection_is_loaded_without_transactions(mongo, project):
    mongo.db.create_collection("t", capped=True, size=10_000)
    with pytest.raises(PipelineError, match="transactions=false"):
        load(pairs((1, "a")), "append", key="id")
    project.connection("target", mongo.server.with_extra(transactions=False).url)
    assert load(pairs((1, "a")), "append", key="id") == (1, 0, 0)
