"""Keeps a `replace` from setting off ON DELETE actions for rows that it only writes again."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from headrace.model.errors import DataError, listed
from headrace.model.results import Counts
from headrace.stores.shapes import ForeignKey, Match, Region, Staged, Table, TableName, Write
from headrace.stores.sql_store import SqlStore


class ForeignKeyStore(SqlStore):
    """Loads into a database that enforces primary and foreign keys."""

    @abstractmethod
    def foreign_keys(self, table: Table) -> list[ForeignKey]:
        """Return the foreign keys that refer to the table, its own included."""

    @abstractmethod
    def has_unique_index(self, table: Table) -> bool:
        """Return whether the table has a unique index besides its primary key."""

    def replace_key(self, table: Table) -> tuple[str, ...]:
        references = self.foreign_keys(table)
        if any(key.table != table.name for key in references):
            return table.key
        # Rows that swap unique values or parents break the constraint midway, unless all are deleted first.
        return () if references or self.has_unique_index(table) else table.key

    def write_rows(self, writes: Sequence[Write], staged: Sequence[Staged]) -> list[Counts]:
        """Write the rows, and delete last those that are still referred to: their children may be moving."""
        tables = {write.table for write in writes}
        children = [self._children(write, tables - {write.table}) for write in writes]
        sparing = [
            replace(write, region=replace(write.region, unreferenced_by=keys))
            for write, keys in zip(writes, children, strict=True)
        ]
        counts = super().write_rows(sparing, staged)
        for index, write in reversed(list(enumerate(writes))):
            if children[index]:
                with self.writing(write):
                    deleted = self.delete(staged[index], write.region, write.match)
                counts[index] = replace(counts[index], deleted=(counts[index].deleted or 0) + deleted)
        return counts

    def _children(self, write: Write, among: set[TableName]) -> tuple[ForeignKey, ...]:
        """Return the foreign keys from these tables to that of a `replace` which matches rows by key."""
        table, key = write.change.table, write.match.key
        if not among or write.mode != "replace" or write.target_is_empty or not key:
            return ()
        with self.writing(write):
            found = tuple(one for one in self.foreign_keys(table) if one.table in among and one.is_readable)
            return () if found and self.has_repeats(table, key) else found

    def removed(self, staged: Staged, region: Region, match: Match) -> str:
        unreferenced = (f"NOT {self._is_referenced(key)}" for key in region.unreferenced_by)
        return " AND ".join([super().removed(staged, region, match), *unreferenced])

    def _is_referenced(self, key: ForeignKey) -> str:
        pairs = zip(map(self.quote, key.columns), map(self.quote, key.referenced), strict=True)
        refers = " AND ".join(f"r.{theirs} = t.{ours}" for theirs, ours in pairs)
        return f"EXISTS (SELECT 1 FROM {self.qualified(key.table)} AS r WHERE {refers})"

    def cascades(self, staged: Staged, removed: str) -> list[ForeignKey]:
        """Return the foreign keys whose action may run when the rows that meet `removed` are deleted."""
        return [key for key in self.foreign_keys(staged.table) if key.cascades]

    def delete(self, staged: Staged, region: Region, match: Match) -> int:
        removed = self.removed(staged, region, match)
        cascades = self.cascades(staged, removed)
        others = [key for key in cascades if key.table != staged.table.name]
        if others and not match.key:
            # No row can gain a reference between the check and the delete.
            self.fetch(
                f"SELECT count(*) FROM (SELECT 1 FROM {self.target(staged)} WHERE {removed} FOR UPDATE) AS q"
            )
        for key in others:
            self._refuse_referenced(staged, key, removed, match)

        own = [key for key in cascades if key not in others]
        if match.key:  # The merge restores the table's own rows, but not those that referred to them.
            own = [key for key in own if others and key.on_delete == "CASCADE"]
        staying = self.is_staged(staged, match.key) if match.key else f"NOT coalesce({removed}, FALSE)"
        before = [self._count_references(staged, key, staying) for key in own]
        deleted = self.delete_where(staged, removed)
        for key, count in zip(own, before, strict=True):
            if self._count_references(staged, key, staying) < count:
                raise _cascade_error(staged.table, key, match)
        return deleted

    def _count_references(self, staged: Staged, key: ForeignKey, condition: str) -> int:
        column = f"t.{self.quote(key.columns[0])}"
        return int(self.fetch(f"SELECT count({column}) FROM {self.target(staged)} WHERE {condition}")[0][0])

    def _refuse_referenced(self, staged: Staged, key: ForeignKey, removed: str, match: Match) -> None:
        """Stop if a row that others refer to would be deleted, though it may not be gone from the step."""
        if not match.key:
            rewritten = removed
        elif set(key.referenced) <= set(staged.rows.names):
            # The server's own equality, by which the foreign key goes, may overlook case.
            returns = SqlStore.paired(self, staged, key.referenced)
            rewritten = (
                f"EXISTS (SELECT 1 FROM {staged.name} AS s "
                f"WHERE {returns} AND NOT ({self.paired(staged, match.key)}))"
            )
        else:
            return
        if key.is_readable:
            rewritten += f" AND {self._is_referenced(key)}"
        if self.fetch(f"SELECT 1 FROM {self.target(staged)} WHERE {rewritten} LIMIT 1"):
            raise _cascade_error(staged.table, key, match)


def _cascade_error(table: Table, key: ForeignKey, match: Match) -> DataError:
    if not match.key:
        fix = "Give the load a key= that identifies a row, so that it deletes only the rows that are gone."
    elif key.table == table.name:
        fix = 'Load once with mode="upsert", which gives the rows that stay their new parents.'
    else:
        fix = f"Some {listed(key.referenced)} is now under another key. Update that row in the target first."
    return DataError(
        f"{table.name}: the replace would delete rows that {key.table} ({listed(key.columns)}) "
        f"{'refers' if key.is_readable else 'may refer'} to, and ON DELETE {key.on_delete} would "
        f"{'delete' if key.on_delete == 'CASCADE' else 'change'} the referring rows.",
        fix,
    )
