"""Decodes the server's text into Arrow columns, a whole column at a time."""

import re
from array import array
from binascii import unhexlify
from collections.abc import Callable, Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as is_

from headrace.model.errors import DataError, shown
from headrace.rows.arrays import constant, content, integers, number, validity
from headrace.rows.types import INTERVAL, JSON, MAX_DIGITS, UUID, decimal
from headrace.stores.postgres.types import MOST_DIGITS, PgType
from headrace.stores.postgres.values import ENDLESS_DAYS, ENDLESS_MICROSECONDS, RefusedError, offsets, refuse

_MOMENT = re.compile(
    r"(\d+)-(\d\d)-(\d\d)(?: (\d\d):(\d\d):(\d\d)\.?(\d*))?(?:([+-])(\d\d):?(\d\d)?:?(\d\d)?)?( BC)?"
)
_USUAL_MOMENT = r"^\d{4}-\d\d-\d\d( ([01]\d|2[0-3]):[\d:.]+([+-]\d\d(:\d\d)?)?)?$"
_INTERVAL = (
    r"^(?:\+?(?P<years>-?\d+) years? ?)?(?:\+?(?P<months>-?\d+) mons? ?)?(?:\+?(?P<days>-?\d+) days? ?)?"
    r"(?:(?P<sign>[+-]?)(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+)\.?(?P<fraction>\d*))?$"
)
_DAYS_IN_400_YEARS = 146_097


class Decoder:
    """Turns the chunks of one result into batches, counting rows for its messages."""

    def __init__(self, where: str, names: Sequence[str], types: Sequence[PgType]) -> None:
        self._where, self._names, self._types = where, list(names), types
        self._rows_before = 0

    def batch(self, columns: Sequence[pa.Array]) -> pa.RecordBatch:
        arrays = []
        for name, texts, type_ in zip(self._names, columns, self._types, strict=True):
            try:
                arrays.append(_decode(texts, type_))
            except RefusedError as refused:
                raise DataError(
                    f'{self._where} row {self._rows_before + refused.index + 1}, column "{name}": '
                    f"{shown(refused.value)} {refused.reason}.",
                    "Read it with a query= that casts the column to text, or leaves such values out.",
                ) from None
        self._rows_before += len(columns[0])
        return pa.RecordBatch.from_arrays(arrays, names=self._names)


def _decode(texts: pa.Array, type_: PgType) -> pa.Array:
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), _type_without_values(type_))
    decoder = _DECODERS.get(type_.kind, _cast)
    try:
        return decoder(texts, type_)
    except (ValueError, OverflowError):
        if len(texts) == 1:
            raise RefusedError(0, texts[0].as_py(), "is beyond what a pipeline can hold") from None
    half = len(texts) // 2
    for start, part in ((0, texts[:half]), (half, texts[half:])):
        try:
            _decode(part, type_)
        except RefusedError as refused:
            refused.index += start
            raise
    raise RefusedError(half, texts[half].as_py(), "and the values near it have no one type")


def _type_without_values(type_: PgType) -> pa.DataType:
    if type_.item:
        return pa.list_(_type_without_values(type_.item))
    return decimal(MAX_DIGITS, 0) if type_.loose else type_.arrow


def _cast(texts: pa.Array, type_: PgType) -> pa.Array:
    return texts.cast(type_.arrow)


def _numeric(texts: pa.Array, type_: PgType) -> pa.Array:
    if not type_.loose:
        return texts.cast(type_.arrow)
    # It has no digits of its own, so it gets those that its values need.
    unsigned = pc.ascii_ltrim(texts, "-0")
    length, point = pc.binary_length(unsigned), pc.find_substring(unsigned, ".")
    before = pc.if_else(pc.less(point, number(0, 32)), length, point)
    whole, scale = pc.max(before).as_py(), max(pc.max(pc.subtract(length, before)).as_py() - 1, 0)
    most = MAX_DIGITS if whole + scale <= MAX_DIGITS else MOST_DIGITS
    if whole + scale > most:
        raise ValueError
    return texts.cast(decimal(most - scale, scale))


def _unhex(digits: pa.Array) -> pa.Array:
    edges = pc.divide(offsets(digits), number(2, 32)).buffers()[1]
    data = pa.py_buffer(unhexlify(content(digits)))
    return pa.Array.from_buffers(pa.binary(), len(digits), [validity(digits), edges, data])


def _moments(texts: pa.Array, to: pa.DataType) -> pa.Array:
    try:
        return texts.cast(to)
    except pa.ArrowInvalid:
        odd = pc.invert(pc.match_substring_regex(texts, _USUAL_MOMENT))
    counts = pa.int32() if is_.is_date(to) else pa.int64()
    usual = pc.if_else(odd, pa.nulls(1, pa.string())[0], texts).cast(to).view(counts)
    others = integers(_count(text, is_.is_date(to)) for text in texts.filter(odd).to_pylist())
    return pc.replace_with_mask(usual, odd, others.cast(counts)).view(to)


def _count(text: str, in_days: bool) -> int:
    """Parse what Arrow cannot: infinity, years BC or past 9999, offsets with seconds, and 24:00."""
    if text.endswith("infinity"):
        return (ENDLESS_DAYS if in_days else ENDLESS_MICROSECONDS) * (-1 if text[0] == "-" else 1)
    if not (parts := _MOMENT.fullmatch(text)):
        raise ValueError
    year, month, day, *clock, fraction, sign, zone_hours, zone_minutes, zone_seconds, bc = parts.groups("")
    cycles, year_in_cycle = divmod(1 - int(year) if bc else int(year), 400)
    days = (date(2000 + year_in_cycle, int(month), int(day)) - date(1970, 1, 1)).days
    days += (cycles - 5) * _DAYS_IN_400_YEARS
    if in_days:
        return days
    zone = _seconds(zone_hours, zone_minutes, zone_seconds) * (-1 if sign == "-" else 1)
    return (days * 86_400 + _seconds(*clock) - zone) * 10**6 + int(fraction.ljust(6, "0"))


def _seconds(*clock: str) -> int:
    return sum(int(part or 0) * unit for part, unit in zip(clock, (3600, 60, 1), strict=True))


def _time(texts: pa.Array, _: PgType) -> pa.Array:
    dated = pc.binary_join_element_wise(constant("1970-01-01"), texts, constant(" "))
    return _moments(dated, pa.timestamp("us")).view(pa.time64("us"))


def _interval(texts: pa.Array, _: PgType) -> pa.Array:
    parts = pc.extract_regex(pc.coalesce(texts, constant("")), _INTERVAL)
    refuse(parts.is_null(), texts, "is beyond what a pipeline can hold")

    def total(**units: int) -> pa.Array:
        sum_ = number(0)
        for name, unit in units.items():
            digits = pc.ascii_rpad(parts.field(name), 9 if name == "fraction" else 1, "0")
            sum_ = pc.add_checked(sum_, pc.multiply_checked(digits.cast(pa.int64()), number(unit)))
        return sum_

    clock = total(hours=3600 * 10**9, minutes=60 * 10**9, seconds=10**9, fraction=1)
    clock = pc.if_else(pc.equal(parts.field("sign"), constant("-")), pc.negate(clock), clock)
    packed = memoryview(array("q", bytes(16 * len(texts)))).cast("B")
    packed.cast("i")[0::4] = content(total(years=12, months=1).cast(pa.int32())).cast("i")
    packed.cast("i")[1::4] = content(total(days=1).cast(pa.int32())).cast("i")
    packed.cast("q")[1::2] = content(clock).cast("q")
    return pa.Array.from_buffers(INTERVAL, len(texts), [validity(texts), pa.py_buffer(packed)])


def _array(texts: pa.Array, type_: PgType) -> pa.Array:
    """Decode arrays, which come as JSON lists of texts unless they do not count from 1."""
    import msgspec

    refuse(pc.ends_with(texts, "}"), texts, "is an array that does not count from 1")
    whole = f"[{','.join(pc.coalesce(texts, constant('null')).to_pylist())}]"
    try:
        return _items(pa.array(msgspec.json.decode(whole)), type_.leaf)
    except pa.ArrowTypeError:  # Some have more dimensions than others.
        raise ValueError from None


def _items(lists: pa.Array, leaf: PgType) -> pa.Array:
    if not is_.is_list(lists.type):
        return _decode(lists.cast(pa.string()), leaf)
    try:
        return pa.ListArray.from_arrays(offsets(lists), _items(lists.values, leaf), mask=lists.is_null())
    except RefusedError as refused:
        refused.index = pc.list_parent_indices(lists)[refused.index].as_py()
        raise


_DECODERS: dict[str, Callable[[pa.Array, PgType], pa.Array]] = {
    **dict.fromkeys(["date", "timestamp", "timestamptz"], lambda texts, t: _moments(texts, t.arrow)),
    **dict.fromkeys(["json", "jsonb"], lambda texts, _: pa.ExtensionArray.from_storage(JSON, texts)),
    "bool": lambda texts, _: pc.starts_with(texts, "t"),
    "numeric": _numeric,
    "bytea": lambda texts, _: _unhex(pc.ascii_ltrim(texts, "\\x")),
    "uuid": lambda texts, _: _unhex(pc.replace_substring(texts, "-", "")).cast(pa.binary(16)).cast(UUID),
    "time": _time,
    "interval": _interval,
    "array": _array,
}
