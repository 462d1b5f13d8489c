"""What each mode should leave in a table, worked out in plain Python from all that its runs have read."""

from datetime import date
from typing import NamedTuple

COLUMNS = {"id": "BIGINT", "grp": "BIGINT", "day": "DATE", "v": "BIGINT"}


class Row(NamedTuple):
    id: int
    grp: int
    day: date
    v: int


class Read(NamedTuple):
    """The rows that one run gave a load. A load's reads are listed in the order in which they were made."""

    window: date
    rows: tuple[Row, ...]


def row(id_, day, v):
    return Row(id_, id_ // 2, day, v)


def as_csv(rows):
    return "id,grp,day,v\n" + "".join(",".join(map(str, one)) + "\n" for one in rows)


def _in_window_order(reads):
    return [read.rows for read in sorted(reads, key=lambda read: read.window)]


def _by(column, batches):
    """Return the rows of the last batch that has each value of the column."""
    groups = {}
    for rows in batches:
        for value in {getattr(one, column) for one in rows}:
            groups[value] = [one for one in rows if getattr(one, column) == value]
    return [one for group in groups.values() for one in group]


def newest(reads):
    return _in_window_order(reads)[-1] if reads else []


def last_by(column):
    return lambda reads: _by(column, _in_window_order(reads))


def first_by_id(reads):
    """This also serves keyless appends: each source row has an id of its own, which only its repeats share."""
    return _by("id", reversed(_in_window_order(reads)))


def versions(reads):
    """Return every version of each row, and whether it is the current one."""
    closed, current = [], set()
    for rows in map(set, _in_window_order(reads)):
        closed, current = [*closed, *(current - rows)], rows
    return [(*one, False) for one in closed] + [(*one, True) for one in current]
