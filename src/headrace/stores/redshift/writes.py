"""Overrides a load's statements where Redshift's differ.

It runs a correlated subquery only if it can turn it into a join. So each one here is a plain EXISTS over
equalities, never inside an expression.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from pyarrow import types as is_

from headrace.model.sql_tokens import tokens
from headrace.rows.types import JSON
from headrace.stores.postgres.wire_store import WireStore
from headrace.stores.redshift import types
from headrace.stores.shapes import Column, Match, Region, Staged


class Writes(WireStore):
    def has_keys_outside(self, staged: Staged, region: Region, match: Match) -> bool:
        if region.window and super().has_keys_outside(staged, replace(region, scope=()), match):
            return True
        if not region.scope:
            return False
        keyed = f"{self.is_staged(staged, match.key)} AND NOT {self.is_staged(staged, region.scope)}"
        return bool(self.fetch(f"SELECT 1 FROM {self.target(staged)} WHERE {keyed} LIMIT 1"))

    def close_versions(self, staged: Staged, match: Match, at: datetime) -> int:
        return self.close_versions_by_joins(staged, match, at)

    def delete_from(self, staged: Staged, condition: str) -> str:
        """Return a DELETE with the table's name in place of `t`, since Redshift's takes no alias."""
        target = self.qualified(staged.table.name)
        spelled_out = "".join(target if token.word == "t" else token.text for token in tokens(condition))
        return f"DELETE FROM {target} WHERE {spelled_out}"

    def paired(self, staged: Staged, names: Iterable[str]) -> str:
        return " AND ".join(
            _equal(staged.table[name], f"t.{self.quote(name)}", f"s.{self.quote(name)}") for name in names
        )

    def differs(self, column: Column, old: str, new: str) -> str:
        same = f"({_equal(column, old, new)})"
        if is_.is_floating(column.type):  # Zero has a sign, and NaN may not equal itself.
            same = f"({same} AND ({old} <> 0 OR CAST({old} AS VARCHAR) = CAST({new} AS VARCHAR)))"
            same += f" OR ({old} <> {old} AND {new} <> {new})"
        return f"CASE WHEN {same} OR ({old} IS NULL AND {new} IS NULL) THEN FALSE ELSE TRUE END"


def _equal(column: Column, old: str, new: str) -> str:
    """Return SQL for exact equality. Redshift's `=` ignores trailing spaces, and in some databases case."""
    if column.type == JSON:
        old, new = f"JSON_SERIALIZE({old})", f"JSON_SERIALIZE({new})"
    elif not types.is_text(column):
        return f"{old} = {new}"
    return f"{types.cased(old)} = {types.cased(new)} AND OCTET_LENGTH({old}) = OCTET_LENGTH({new})"
