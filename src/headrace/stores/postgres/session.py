"""Runs statements on a connection, always in a transaction, and keeps no state between transactions.

That is what lets it work behind a pooler. Statements whose results nobody needs travel with the next one.
"""

import select
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGresult

from headrace.model.errors import PipelineError
from headrace.stores.postgres.errors import login_error, statement_error
from headrace.stores.shapes import TableName

_SEND_BYTES = 128 << 10
# Each statement in such a transaction sees its own moment, so nothing is lost by ending it with the statement.
_BEGIN_WITHOUT_SNAPSHOT = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY"
_MORE_TO_COME = (
    pq.ExecStatus.COPY_IN,
    pq.ExecStatus.COPY_OUT,
    pq.ExecStatus.SINGLE_TUPLE,
    pq.ExecStatus.TUPLES_CHUNK,
    pq.ExecStatus.PIPELINE_SYNC,
)


class Session:
    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        self.where = f'Connection "{name}"'
        self.opening = "BEGIN"
        """What starts each transaction."""
        self.is_loading = False
        # What need not be asked again by the next step that borrows this connection.
        self.schemas: list[str] = []
        self.default_schema = ""
        self.ledgers: set[TableName] = set()
        self._waiting: list[str] = []
        try:
            self._db = psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
        except psycopg.Error as error:
            raise login_error(self.where, error) from None
        self._wire = self._db.pgconn
        self.version = self._wire.server_version

    def close(self) -> None:
        self.rollback()
        self._db.close()

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise statement_error(self.where, error, self.is_loading) from None

    def later(self, sql: str) -> None:
        self._waiting.append(sql)

    def flush(self) -> None:
        """Send the statements that are waiting, if there are any."""
        if self._waiting:
            self.run(self._waiting.pop())

    def is_open(self) -> bool:
        """Return whether the connection is still open. A server that ends an idle one sends a last message."""
        return not self._db.closed and not self._poll(select.POLLIN, timeout=0)

    def _with_waiting(self, sql: str) -> bytes:
        statements, self._waiting = [*self._waiting, sql], []
        if self._wire.transaction_status == pq.TransactionStatus.IDLE:
            # The server reads all the statements before it runs the one that says how to read them.
            if self._wire.parameter_status(b"standard_conforming_strings") == b"off":
                self._db.execute(self.opening.encode())
            else:
                statements.insert(0, self.opening)
        return ";\n".join(statements).encode()

    def run(self, sql: str) -> psycopg.Cursor[tuple[Any, ...]]:
        """Run SQL after any deferred statements. It can run several, so never pass it a user's SQL."""
        is_idle = self._wire.transaction_status == pq.TransactionStatus.IDLE
        ends = is_idle and self.opening.startswith(_BEGIN_WITHOUT_SNAPSHOT)
        with self.errors():
            cursor = self._db.execute(self._with_waiting(sql) + b"\n;COMMIT" * ends)
            return cursor.set_result(-2 if ends else -1)

    def commit(self) -> None:
        """Commit, and attribute the failure of a deferred constraint to its table."""
        try:
            self._db.execute(self._with_waiting("COMMIT"))
        except psycopg.Error as error:
            failure = statement_error(self.where, error, self.is_loading)
            if error.diag.schema_name and error.diag.table_name:
                failure.table = TableName(error.diag.schema_name, error.diag.table_name).folded
            raise failure from None

    def rollback(self) -> None:
        """Roll back any open transaction. It never raises, so that it cannot hide the error that led to it."""
        self._waiting = []
        with suppress(psycopg.Error):
            if self._wire.transaction_status == pq.TransactionStatus.ACTIVE:  # Left in the middle of rows.
                self._db.cancel_safe(timeout=5)
                self._db.close()
            elif self._wire.transaction_status != pq.TransactionStatus.IDLE:
                self._db.execute("ROLLBACK")

    # These take a user's query, so they use the extended protocol, which refuses a second statement.
    # `result_columns` comes first, and opens the transaction.

    def result_columns(self, query: str) -> PGresult:
        """Return the shape of a query's result, without running it."""
        with self.errors():
            if self._waiting or self._wire.transaction_status == pq.TransactionStatus.IDLE:
                self._db.execute(self._with_waiting("SELECT 1"))
            self._wire.enter_pipeline_mode()  # Both questions in one round trip.
            self._wire.send_prepare(b"", query.encode())
            self._wire.send_describe_prepared(b"")
            self._wire.pipeline_sync()
            results = [*self._results(), *self._results(), *self._results()]
            with suppress(psycopg.Error):  # If the connection is lost, the results say why.
                self._wire.exit_pipeline_mode()
            shape = _last(results[:2])
        if not shape.nfields:
            raise PipelineError(f"{self.where}: the query gives no columns.", "It can only read: use SELECT.")
        return shape

    def texts(self, query: str) -> Iterator[PGresult]:
        """Yield a query's rows as text, a few at a time. The last chunk has none."""
        with self.errors():
            self._wire.send_query_params(query.encode(), None)
            if psycopg.capabilities.has_stream_chunked():
                self._wire.set_chunked_rows_mode(500)
            else:
                self._wire.set_single_row_mode()
            while (result := self._result()).status != pq.ExecStatus.TUPLES_OK:
                yield result
            yield result

    def copy_out(
        self, statement: str, header: bytes, size: int, most_rows: int = 1 << 16
    ) -> Iterator[bytearray]:
        """Yield whole rows, about `size` bytes or `most_rows` at a time. Each chunk starts with `header`."""
        with self.errors():
            self._wire.send_query_params(statement.encode(), None)
            self._result()
            next_row, rows, room = self._wire.get_copy_data, bytearray(header), most_rows
            while True:  # libpq gives one row a call, so this loop is the cost of a read.
                length, row = next_row(1)
                if length > 0:
                    rows += row
                    room -= 1
                elif length < 0:
                    break
                elif len(rows) < size and room > 0:
                    if len(rows) > _SEND_BYTES and not self._poll(select.POLLIN, timeout=0):
                        time.sleep(0.002)  # To be woken for each 8 KB would cost both sides more.
                    self._receive()
                else:
                    yield rows
                    rows, room = bytearray(header), most_rows
            self._result()
        yield rows

    def copy_in(self, statement: str, pieces: Iterable[memoryview]) -> int:
        """Send the data of a COPY, and return the row count. Raises the driver's error, which names the row."""
        self._wire.send_query(self._with_waiting(statement))
        self._result()
        for piece in pieces:
            for start in range(0, len(piece), _SEND_BYTES):
                while not self._wire.put_copy_data(piece[start : start + _SEND_BYTES]):
                    self._send()
                self._send()  # Or libpq would hold all that the server is not ready for.
        while not self._wire.put_copy_end():
            self._send()
        return self._result().command_tuples or 0

    def _result(self) -> PGresult:
        return _last(self._results())

    def _results(self) -> list[PGresult]:
        self._send()
        results = []
        while True:
            while self._wire.is_busy():
                self._receive()
            if (result := self._wire.get_result()) is None:
                break
            results.append(result)
            if result.status in _MORE_TO_COME:
                break
        return results

    def _send(self) -> None:
        while self._wire.flush():
            self._receive(select.POLLOUT)

    def _receive(self, or_until: int = 0) -> None:
        if self._poll(select.POLLIN | or_until) != select.POLLOUT:
            self._wire.consume_input()

    def _poll(self, events: int, timeout: int | None = None) -> int:
        poll = select.poll()
        poll.register(self._wire.socket, events)
        return sum(ready for _, ready in poll.poll(timeout))


def _last(results: list[PGresult]) -> PGresult:
    for result in results:
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
    return results[-1]
