import io
from datetime import date, datetime
from decimal import Decimal as D

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def parquet(columns, **options):
    saved = io.BytesIO()
    pq.write_table(pa.table(columns), saved, **options)
    return saved.getvalue()


def test_files_that_differ_are_read_by_name_without_loss(files):
    files.project.write(
        "a.parquet", parquet({"n": pa.array([1], pa.int8()), "code": [D("1.50")], "d": [date(2025, 3, 4)]})
    )
    files.project.write("b.parquet", parquet({"Code": pa.array(["x"]).dictionary_encode(), "N": [D("2.5")]}))
    files.project.write("c.parquet", parquet({"d": [datetime(2025, 3, 4, 1)], "code": [b"old"]}))
    assert files.read("*.parquet").to_pydict() == {
        "n": [1, D("2.5"), None],
        "code": ["1.50", "x", "old"],
        "d": [datetime(2025, 3, 4), None, datetime(2025, 3, 4, 1)],
    }


@pytest.mark.parametrize(
    ("other", "message"), [(0.5, "a.parquet row 2"), (date(2025, 3, 4), "b.parquet row 1")]
)
def test_values_that_no_common_type_holds_are_refused(files, other, message):
    files.project.write("a.parquet", parquet({"n": [1, 2**53 + 1]}))
    files.project.write("b.parquet", parquet({"n": [other]}))
    with pytest.raises(Exception, match=message):
        files.read("*.parquet")
    assert files.read("*.parquet", columns={"n": "VARCHAR"})["n"].to_pylist() == [
        "1",
        str(2**53 + 1),
        str(other),
    ]


@pytest.mark.parametrize(
    ("text", "unit"), [("9999-12-31 23:59:59.000001", "us"), ("2025-03-04 00:00:00.000000001", "ns")]
)
def test_old_timestamps_are_neither_wrapped_nor_cut(files, text, unit):
    times = pa.array([text]).cast(pa.timestamp(unit))
    columns = {"t": times, "list": pa.ListArray.from_arrays([0, 1], times)}
    table = files.table(
        parquet(columns, use_deprecated_int96_timestamps=True, store_schema=False), "in.parquet"
    )
    assert table.equals(pa.table(columns))


def test_damage(files):
    whole = parquet({"n": range(1000)}, write_page_checksum=True, compression="none")
    assert "does not read as Parquet" in files.refusal(whole[:-9], "in.parquet")
    assert "does not read as Parquet" in files.refusal(whole[:500] + b"\xee" + whole[501:], "in.parquet")
    assert "if_empty=" in files.refusal(b"", "in.parquet")


@pytest.mark.parametrize("total", [0, 1, 9])
def test_the_row_groups_count_and_not_the_footers_total(files, project, total):
    pq.write_table(pa.table({"id": [10, 20, 30]}), path := project.path / "in.parquet", row_group_size=2)
    content = bytearray(path.read_bytes())
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    content[content.index(b"\x16\x06\x19", footer) + 1] = 2 * total  # Thrift's zigzag encoding.
    assert files.table(content, "in.parquet")["id"].to_pylist() == [10, 20, 30]
    assert pq.read_metadata(path).num_rows == total
