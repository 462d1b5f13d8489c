"""A stand-in for Redshift: a relay in front of PostgreSQL that runs COPY from S3, and refuses some of what
Redshift would. That a statement passes here does not show that Redshift takes it.
"""

import asyncio
import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from . import background
from .ports import HOST
from .postgres import Postgres
from .s3 import REGION, S3

ROLE = "arn:aws:iam::123456789012:role/loader"

_QUOTED = re.compile(r"""--[^\n]*|/\*.*?\*/|"(?:[^"]|"")*"|'(?:\\.|''|[^'\\])*'""", re.DOTALL)
_HELD = re.compile(r"\0(\d+)\0")
_COPY = re.compile(r"\s*COPY (\w+) FROM 's3://([^/]+)/(.*)' IAM_ROLE (default|'.*') FORMAT AS PARQUET\s*")
_UNSUPPORTED = re.compile(
    r"^\s*(COPY|TRUNCATE|MERGE|CREATE (UNIQUE )?INDEX|CREATE (TEMP )?SEQUENCE)\b|DELETE FROM \S+ (AS )?\w+ WHERE"
    r"|ALTER TABLE \S+ ALTER\b|ADD COLUMN .*(,\s*ADD|NOT NULL$)|\bON (COMMIT|CONFLICT)\b|\bRETURNING\b|\bCHECK \("
    r"|\b(jsonb?|uuid|bytea|serial|array_agg|unnest|pg_advisory_\w+|set_config|overriding)\b|\w\[\]|\bCOLLATE [^(]"
    r"|extra_float_digits (TO|=) 3|\b(DECIMAL|NUMERIC)\((39|[4-9]\d)|\bVARCHAR\((6553[6-9]|\d{6})"
    # Redshift fails these only at times: when its plan needs a temporary table, or cannot be made a join.
    r"|\bREAD ONLY\b|\bEXISTS \(.*\b(CASE|OR)\b|\b(CASE|coalesce)\b.*\bEXISTS \(",
    re.IGNORECASE,
)
_PARQUET_TYPES = {
    "bool": "bool", "int16": "int2", "int32": "int4", "int64": "int8", "float": "float4", "double": "float8",
    "string": "varchar", "binary": "varbyte", "date32[day]": "date", "timestamp[us]": "timestamp",
    "timestamp[us, tz=UTC]": "timestamptz",
}  # fmt: skip


class Redshift(Postgres):
    scheme = conn_type = "redshift"

    def connect(self) -> Any:
        import psycopg

        address = {"host": self.host, "port": self.port, "dbname": self.name, "sslmode": "disable"}
        return psycopg.connect(user=self.login, password=self.password, autocommit=True, **address)


@contextmanager
def start(database: Postgres, bucket: S3) -> Iterator[Redshift]:
    """Takes over an empty database. The connection that it gives names the bucket and its credentials."""
    database.sql(Path(__file__).with_suffix(".sql").read_text())
    options = urlencode({"endpoint_url": bucket.endpoint, "region_name": REGION})
    extra = {
        "sslmode": "disable",
        "iam_role": ROLE,
        "s3_staging": f"{bucket.url}/staging",
        "aws_conn_id": f"aws://{bucket.login}:{quote(bucket.password, safe='')}@/?{options}",
    }

    async def relay(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection(database.host, database.port)
        pumps = [
            asyncio.create_task(_requests(from_client, to_server, bucket)),
            asyncio.create_task(_replies(from_server, to_client)),
        ]
        with suppress(asyncio.CancelledError):
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        for pump, writer in zip(pumps, (to_server, to_client), strict=True):
            pump.cancel()
            writer.close()
        await asyncio.gather(*pumps, return_exceptions=True)

    with background.serve(lambda: asyncio.start_server(relay, HOST, 0)) as port:
        yield Redshift(port=port, name=database.name, extra=extra)


async def _replies(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while True:
        kind, length = struct.unpack(">ci", await reader.readexactly(5))
        body = await reader.readexactly(length - 4)
        if kind == b"E" and b"\0C23502\0" in body:  # Faults in data come as internal errors.
            body = b"SERROR\0CXX000\0MCannot insert a NULL value into column\0\0"
        writer.write(kind + struct.pack(">i", len(body) + 4) + body)
        await writer.drain()


async def _requests(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, bucket: S3) -> None:
    kind = b""  # The first message has none.
    while True:
        (length,) = struct.unpack(">i", await reader.readexactly(4))
        body = await reader.readexactly(length - 4)
        if kind in (b"Q", b"P"):
            start = body.index(b"\0") + 1 if kind == b"P" else 0
            end = body.index(b"\0", start)
            sql = await asyncio.to_thread(_translated, body[start:end].decode(), bucket)
            body = body[:start] + sql.encode() + body[end:]
        writer.write(kind + struct.pack(">i", len(body) + 4) + body)
        await writer.drain()
        kind = await reader.readexactly(1)


def _translated(sql: str, bucket: S3) -> str:
    held: list[str] = []

    def hold(part: re.Match[str]) -> str:
        folded = part[0].encode().lower().decode()  # Names fold even in quotes, in ASCII only.
        held.append(folded if part[0][0] == '"' else part[0])
        return f"\0{len(held) - 1}\0"

    def restored(text: str) -> str:
        return _HELD.sub(lambda part: held[int(part[1])], text)

    def statement(bare: str) -> str:
        if copy := _COPY.fullmatch(restored(bare)):
            return _copy(bucket, *copy.groups())
        if unsupported := _UNSUPPORTED.search(bare):
            return _refusal(f"Redshift does not support {restored(unsupported[0]).strip()} here")
        bare = bare.replace("pg_catalog.pg_attribute", "stand_in.bound_attribute")
        bare = re.sub(r"(VIEW \w+) (AS .*) WITH NO SCHEMA BINDING", r"\1 WITH (security_barrier) \2", bare)
        bare = re.sub(r"COLLATE\((.*?), \0\d+\0\)", r"(\1)", bare)
        bare = re.sub(r"(?i)\bJSON_SERIALIZE\b", "serialize_super", bare)  # PostgreSQL 17 reserves the name.
        if re.match(r"\s*(CREATE|ALTER)", bare, re.IGNORECASE):
            bare = re.sub(r"(?i)(?<=\S )(TEXT|VARCHAR)(?=\s*([,)]|NOT|DEFAULT|$))", "VARCHAR(256)", bare)
        return restored(re.sub(r"(?i)VARCHAR\(MAX\)", "VARCHAR(65535)", bare))

    return ";".join(map(statement, _QUOTED.sub(hold, sql).split(";")))


def _refusal(message: str, state: str = "0A000") -> str:
    return f"SELECT stand_in.refuse({_literal(message)}, '{state}')"


def _literal(value: Any) -> str:
    text = value.hex() if isinstance(value, bytes) else str(value)
    return "NULL" if value is None else "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _copy(bucket: S3, table: str, bucket_name: str, prefix: str, role: str) -> str:
    if role not in ("default", f"'{ROLE}'"):
        return _refusal(f"User is not authorized to assume IAM Role {role}", "XX000")
    bucket = bucket.but(name=bucket_name) if bucket_name != bucket.name else bucket
    keys = [key for key in bucket.files() if key.startswith(prefix)]
    if not keys:
        return _refusal(f"The specified S3 prefix '{prefix}' does not exist", "XX000")
    rows = pa.concat_tables(pq.read_table(io.BytesIO(bucket.get(key))) for key in keys)
    types = [
        f"numeric({t.precision},{t.scale})" if pa.types.is_decimal(t) else _PARQUET_TYPES.get(str(t), str(t))
        for t in rows.schema.types
    ]
    sizes = [
        pc.max(pc.binary_length(column)).as_py() or 0 if type_ in ("varchar", "varbyte") else 0
        for column, type_ in zip(rows.columns, types, strict=True)
    ]
    values = zip(*(map(_literal, column.to_pylist()) for column in rows.columns), strict=True)
    return (
        f"SELECT stand_in.check_copy('{table}', ARRAY{types}, ARRAY{sizes}); "
        f"INSERT INTO {table} VALUES {', '.join('(' + ', '.join(row) + ')' for row in values)}"
    )
