"""Defines a step's rows: a schema, a count, and batches that can be read any number of times."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash


@dataclass(eq=False)
class Rows:
    schema: pa.Schema
    count: int
    read: Callable[[list[str]], Iterable[pa.RecordBatch]]
    """Gives the named columns, in that order."""
    parquet: Sequence[Path] = ()
    """Lists files that hold exactly these rows, for engines that would rather scan them."""
    values_digest: bytes = b""
    """Spares `digest` a pass over the rows, where they were hashed as they came."""
    failure: BaseException | None = field(default=None, init=False)
    """Records why the last read stopped. Libraries that pull batches replace our errors with their own."""

    @classmethod
    def of(cls, table: pa.Table) -> "Rows":
        return cls(table.schema, table.num_rows, lambda names: table.select(names).to_batches())

    @property
    def names(self) -> list[str]:
        return list(self.schema.names)

    def batches(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self.read(self.names)
        except Exception as error:
            self.failure = error
            raise

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def select(self, names: Sequence[str]) -> "Rows":
        return Rows(pa.schema(map(self.schema.field, names)), self.count, self.read, self.parquet)

    def rename(self, new_names: Mapping[str, str]) -> "Rows":
        old_names = {new_names.get(name, name): name for name in self.names}
        if list(old_names) == self.names:
            return self

        def read(names: list[str]) -> Iterator[pa.RecordBatch]:
            for batch in self.read([old_names[name] for name in names]):
                yield batch.rename_columns(names)

        return Rows(pa.schema(map(pa.Field.with_name, self.schema, old_names)), self.count, read)

    def digest(self) -> str:
        """Return a digest that differs whenever the rows do. Equal rows in another order may differ too."""
        state = xxhash.xxh3_128(self.schema.serialize())
        state.update(self.values_digest)
        for batch in () if self.values_digest else self.batches():
            state.update(batch.serialize())
        return state.hexdigest()

    def __arrow_c_schema__(self) -> Any:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(self.schema, self.batches())
        return reader.__arrow_c_stream__(requested_schema)
