"""Guards a declared key in stores that do not enforce it.

Their planners trust it, so a duplicate makes queries wrong.
"""

from headrace.model.load_step import VALID_FROM
from headrace.rows.rows import Rows
from headrace.stores.shapes import Match, Table

REPEATED = "would hold its primary key twice"
REMEDY = "Remove the repeats, give the load that key with key=, or drop the table's constraint."


def may_repeat(table: Table, rows: Rows, match: Match) -> bool:
    """Return whether these rows could repeat the table's key, which they can unless the load's key rules it out."""
    unique = {*match.key, *(name for name in rows.names if name.lower() == VALID_FROM)}
    return bool(set(table.key) & set(rows.names)) and not (match.key and unique <= set(table.key))
