"""Declares the `table` step."""

from dataclasses import dataclass
from datetime import timedelta

from headrace.model.sql_tokens import names_window
from headrace.model.step import Source, as_names, as_span

_VERIFY_SECONDS = {"always": 0, "hourly": 3600, "daily": 86_400, "weekly": 7 * 86_400}


def verify_interval(source: Source, verify: str | timedelta | float | None) -> float | None:
    """Return a source's `verify=` in seconds."""
    if verify is None:
        return None
    if isinstance(verify, str):
        source.require_choice("verify", _VERIFY_SECONDS)
        return _VERIFY_SECONDS[verify]
    if isinstance(verify, bool) or (seconds := as_span(verify, "verify").total_seconds()) < 0:
        raise source.refuse(f"verify={verify!r} is not a length of time.", 'Give "daily", or a timedelta.')
    return seconds


@dataclass(kw_only=True, eq=False, repr=False)
class TableStep(Source):
    kind = "table"

    conn: str
    table: str | None = None
    query: str | None = None
    columns: tuple[str, ...] = ()
    where: str | None = None
    cursor: str | None = None
    key: tuple[str, ...] = ()
    """Names the columns that tell a changed row from a new one. The default is the table's primary key."""
    verify: str | timedelta | float | None = None
    """Says how often all ranges are compared with the source, rather than the recent ones."""
    mirror: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.columns, self.key = as_names(self.columns), as_names(self.key)
        if (self.table is None) == (self.query is None):
            raise self.refuse(
                "it needs a table or a query, and not both.", 'Give a table name, or query="...".'
            )
        self._check_cursor()

    def uses_window(self) -> bool:
        return names_window(self.query or "") or names_window(self.where or "")

    def verify_seconds(self, billed: bool) -> float:
        given = verify_interval(self, self.verify)
        return _VERIFY_SECONDS["daily" if billed else "always"] if given is None else given

    def _check_cursor(self) -> None:
        verify_interval(self, self.verify)
        keeps = self.deletes == "keep"
        for option, given in (
            ("verify=", self.verify is not None),
            ("mirror=False", not self.mirror),
            ('deletes="keep"', keeps),
        ):
            if given and not self.cursor:
                raise self.refuse(f"{option} needs a cursor.", 'Name the column, as in cursor="updated_at".')
        if keeps and not self.mirror:
            raise self.refuse('deletes="keep" keeps rows in the mirror.', "Remove mirror=False.")
        if keeps and self.uses_window():
            raise self.refuse(
                'deletes="keep" cannot tell deleted rows from those of another window.',
                "Read the whole table, and use $start and $end in a sql step.",
            )
