"""Runs statements on one connection with known settings, and checks every warning."""

import re
import struct
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pymysql
from pymysql.constants import COMMAND, SERVER_STATUS
from pymysql.protocol import FieldDescriptorPacket, OKPacketWrapper

from headrace.model.connection import Connection
from headrace.model.errors import AccessError, sensitive
from headrace.model.log import log
from headrace.stores.mysql.connect import open_link
from headrace.stores.mysql.errors import LOCAL_DATA_FORBIDDEN, bad_data, translated

LOCK_WAIT_SECONDS = 600
_SETTINGS = (
    "autocommit = 1, completion_type = 0, time_zone = '+00:00', sql_notes = 1, sql_safe_updates = 0, "
    "sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO', sql_auto_is_null = 0, "
    "sql_select_limit = 18446744073709551615, group_concat_max_len = 1073741824, "
    f"net_read_timeout = 600, net_write_timeout = 600, lock_wait_timeout = {LOCK_WAIT_SECONDS}"
)
# These speak of the statement's wording or of the server's logs, and never of a value.
_HARMLESS_WARNINGS = {139, 1007, 1050, 1051, 1287, 1592, 1681, 3135, 3719, 3778, 4095, 4188}
# In a query, these mean that the result was cut or garbled.
_CUT_RESULT = {1260, 1300, 1301, 1366, 1931, 1977}
_PACKET_BYTES = 1 << 15  # Below any sensible max_allowed_packet.
_FULL_PACKET = 0xFFFFFF
_BATCH_BYTES = 4 << 20
_NOTHING: Iterator[object] = iter(())


class Prepared(NamedTuple):
    id: bytes
    fields: list[Any]


class Session:
    def __init__(self, connection: Connection, write: bool) -> None:
        self.temporaries: set[str] = set()
        self._has_written = False
        self.where = f'Connection "{connection.name}"'
        self._unread: Iterator[object] = _NOTHING
        with self._errors():
            self._link = open_link(connection)
        self.version: str = self._link.server_version.removeprefix("5.5.5-")
        self.is_mariadb = "mariadb" in self.version.lower()
        self.prepare_for(write)

    def prepare_for(self, write: bool) -> None:
        release = tuple(map(int, re.findall(r"\d+", self.version)[:2]))
        prefix = "tx" if self.is_mariadb and release < (11, 1) else "transaction"
        if write:
            # Without gap locks, loads of other tables do not deadlock in the ledger. A client that has
            # vanished gives up its lock after the timeout.
            level = "IF(@@binlog_format = 'STATEMENT', 'REPEATABLE-READ', 'READ-COMMITTED')"
            own = f"{prefix}_isolation = {level}, {prefix}_read_only = DEFAULT, wait_timeout = 900"
        else:
            own = f"{prefix}_isolation = 'REPEATABLE-READ', {prefix}_read_only = 1"
            own += ", wait_timeout = DEFAULT" * self._has_written
        self._has_written = write
        if self.is_mariadb:
            # That cache gives the answer for 'ab' to 'AB' too. And a table may have hundreds of text columns:
            # only a row that really is too long is refused.
            own += ", optimizer_switch = 'subquery_cache=off', innodb_strict_mode = 0"
        self.execute(f"SET {_SETTINGS}, {own}")

    @property
    def is_reusable(self) -> bool:
        in_transaction = self._link.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS
        return self._link.open and self._unread is _NOTHING and not in_transaction

    def close(self) -> None:
        with suppress(pymysql.MySQLError):
            self._link.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except pymysql.MySQLError as error:
            raise translated(error, self.where, self._has_written) from None
        except RuntimeError as error:
            self.close()
            if "LOAD_LOCAL" not in str(error):
                raise
            raise AccessError(
                f"{self.where}: the server asked for a file of this machine, and was refused.",
                "Check that the connection names the right server.",
            ) from None

    def _send(self, command: int, body: str | bytes) -> None:
        for _ in self._unread:  # The server cannot be told to stop sending a result.
            pass
        self._link._execute_command(command, body)

    def _query(self, sql: str | bytes) -> Any:
        self._send(COMMAND.COM_QUERY, sql)
        self._link._read_query_result()
        return self._link._result

    def _check_warnings(self, count: int, reading: bool = False) -> None:
        if not count:
            return
        warnings = self._query("SHOW WARNINGS").rows
        for _, code, text in warnings:
            if code in _CUT_RESULT or not (reading or code in _HARMLESS_WARNINGS):
                raise bad_data(code, f"{self.where}: {sensitive(text.rstrip('.'))}.")
        if count > len(warnings) and not reading:
            raise bad_data(0, f"{self.where}: the server gave {count} warnings, and did not keep them all.")
        for code, text in {code: text for _, code, text in warnings}.items():
            (log.debug if code in _HARMLESS_WARNINGS else log.warning)("%s: %s", self.where, text)

    def execute(self, sql: str | bytes) -> int:
        with self._errors():
            result = self._query(sql)
            self._check_warnings(result.warning_count)
        return int(result.affected_rows)

    def fetch(self, sql: str, unless: Collection[int] = ()) -> list[tuple[Any, ...]]:
        """Run a query and return its rows. The errors in `unless` count as no rows."""
        with self._errors():
            try:
                result = self._query(sql)
            except pymysql.MySQLError as error:
                if error.args[0] in unless:
                    return []
                raise
            self._check_warnings(result.warning_count, reading=True)
        return list(result.rows or ())

    def load_data(self, sql: str, chunks: Iterable[memoryview]) -> int | None:
        """Answer LOAD DATA LOCAL with these bytes, whatever file is asked for. Return None if the server forbids it."""
        link = self._link
        with self._errors():
            self._send(COMMAND.COM_QUERY, sql)
            try:
                link._read_packet()
            except pymysql.MySQLError as error:
                if error.args[0] in LOCAL_DATA_FORBIDDEN:
                    return None
                raise
            try:
                for chunk in chunks:
                    for start in range(0, len(chunk), _PACKET_BYTES):
                        link.write_packet(chunk[start : start + _PACKET_BYTES])
            except Exception:
                with suppress(pymysql.MySQLError):
                    if link.open:
                        self._end_data()
                raise
            except BaseException:
                link._force_close()  # An interrupt may have cut a packet in two.
                raise
            result = self._end_data()
            self._check_warnings(result.warning_count)
        return int(result.affected_rows)

    def _end_data(self) -> Any:
        self._link.write_packet(b"")
        return OKPacketWrapper(self._link._read_packet())

    # Prepared statements give rows in binary. As text, the server rounds a FLOAT to six digits.

    def prepare(self, sql: str) -> Prepared:
        with self._errors():
            self._send(COMMAND.COM_STMT_PREPARE, sql)
            id_, columns, parameters = self._link._read_packet().read_struct("<x4sHH")
            self._fields(parameters)
            return Prepared(id_, self._fields(columns))

    def _fields(self, count: int) -> list[Any]:
        fields = [self._link._read_packet(FieldDescriptorPacket) for _ in range(count)]
        if count:
            self._link._read_packet()
        return fields

    def run(self, statement: Prepared) -> tuple[list[Any], Iterator[tuple[bytearray, list[int]]]]:
        """Run a prepared statement. Return its fields, and blocks of rows with the positions at which they start."""
        with self._errors():
            self._send(COMMAND.COM_STMT_EXECUTE, statement.id + b"\0\1\0\0\0")
            fields = self._fields(self._link._read_packet().read_length_encoded_integer())
        self._unread = blocks = self._blocks(statement) if fields else iter(())
        return fields, blocks

    def _blocks(self, statement: Prepared) -> Iterator[tuple[bytearray, list[int]]]:
        header = struct.Struct("<IB").unpack_from
        data, starts, at = bytearray(), [], 0
        with self._errors():
            while True:
                self._receive(data, at + 5)
                size = len(data)
                while at + 5 <= size:  # The only work that is done row by row.
                    length, kind = header(data, at)
                    length &= _FULL_PACKET
                    if kind or length == _FULL_PACKET:
                        break
                    starts.append(at + 5)
                    at += 4 + length
                else:
                    self._receive(data, at)
                    if at >= _BATCH_BYTES:
                        yield data, starts
                        data, starts, at = data[at:], [], 0
                    continue
                if kind:
                    break
                starts.append(at + 5)
                at = self._join_packets(data, at)
            self._receive(data, at + 4 + length)
            self._unread = _NOTHING
            if kind == 0xFF:
                pymysql.err.raise_mysql_exception(bytes(data[at + 4 :]))
            self._check_warnings(int.from_bytes(data[at + 5 : at + 7], "little"), reading=True)
            self._send(COMMAND.COM_STMT_CLOSE, statement.id)
        yield data, starts

    def _join_packets(self, data: bytearray, at: int) -> int:
        """Join the packets of a row of 16 MB or more, and return where it ends."""
        at, length = at + 4 + _FULL_PACKET, _FULL_PACKET
        while length == _FULL_PACKET:
            self._receive(data, at + 4)
            length = int.from_bytes(data[at : at + 3], "little")
            del data[at : at + 4]
            at += length
        return at

    def _receive(self, data: bytearray, size: int) -> None:
        """Read from the socket into `data` until it has `size` bytes."""
        while len(data) < size:
            try:
                more = self._link._rfile.read1(1 << 20)
            except OSError:
                more = b""
            if not more:
                self._link._force_close()
                raise pymysql.OperationalError(2013, "Lost connection to MySQL server during query")
            data += more
