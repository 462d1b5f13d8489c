"""Starts Spark, or connects to it."""

import logging
import os
import shutil
import signal
import socket
import sys
import threading
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from headrace.model.connection import Connection
from headrace.model.errors import PipelineError, StepError, needs_extra

Frame = Any
"""Is a Spark DataFrame."""

_WORKER_WAIT_SECONDS = 120
_LOGGING = Path(__file__).with_name("log4j2.properties")
# The translation counts on these, so they override the cluster's own.
_SQL_SETTINGS = {
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.orderByOrdinal": "true",
    "spark.sql.parquet.binaryAsString": "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.inferTimestampNTZ.enabled": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",
}
_NEEDED_AT_LAUNCH = ("spark.master", "spark.jars", "spark.driver.memory", "spark.driver.extra")
_QUIET = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
_LOCAL = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}


@dataclass(frozen=True)
class _Driver:
    settings: dict[str, str]
    session: Any


# A process can hold one driver, and starting it takes seconds, so runs share it.
_driver: _Driver | None = None


def is_local(connection: Connection | None) -> bool:
    return connection is None or (connection.kind == "spark" and _is_local_master(connection.host))


def open_session(connection: Connection | None, timezone: str) -> Any:
    """Open a session with settings and views of its own."""
    # Rows go through Parquet, never through pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    with needs_extra("spark", 'engine="spark"'):
        import pyspark  # noqa: F401
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True  # They print each error's stack trace.
    extra = connection.extra if connection else {}
    settings = {name: _as_setting(value) for name, value in extra.items() if name.startswith("spark.")}
    if connection and connection.kind in ("sc", "spark_connect"):
        session, own = _connect(connection), settings
    else:
        session, own = _shared_driver(connection, settings).newSession(), {}
    with warnings.catch_warnings(action="ignore"):  # Some are deprecated, and a cluster may still set them.
        for name, value in (own | _SQL_SETTINGS | {"spark.sql.session.timeZone": timezone}).items():
            session.conf.set(name, value)
    return session


def close_session(session: Any) -> None:
    if type(session).__module__.startswith("pyspark.sql.connect"):
        with suppress(Exception):  # The server drops it in time anyway.
            session.stop()


def _as_setting(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_local_master(host: str) -> bool:
    return host == "local" or host.startswith("local[")


def _connect(connection: Connection) -> Any:
    with needs_extra("spark", "Spark Connect"):
        import grpc  # noqa: F401
        from pyspark.sql.connect.session import SparkSession
    host, port = connection.host.removeprefix("sc://"), connection.port or 15002
    _require_listening(f"{host}:{port}", "Spark Connect server")
    options = {"token": connection.password, "user_id": connection.login}
    options["use_ssl"] = "true" * connection.flag("use_ssl")
    given = "".join(f";{name}={quote(value, safe='')}" for name, value in options.items() if value)
    return SparkSession(f"sc://{host}:{port}/{given}")


def _master(connection: Connection | None) -> str:
    if connection is None:
        return "local[*]"
    if connection.kind != "spark":
        raise PipelineError(
            f'Connection "spark" has the type "{connection.conn_type}".',
            "Give spark://host:7077 for a master, or sc://host:15002 for Spark Connect.",
        )
    host = connection.host
    if host == "yarn" or _is_local_master(host):
        return host
    if "://" in host and not host.startswith("spark://"):
        return f"{host}:{connection.port}" if connection.port else host
    address = host.removeprefix("spark://")
    address += "" if ":" in address else f":{connection.port or 7077}"
    _require_listening(address, "Spark master")
    return f"spark://{address}"


def _require_listening(addresses: str, what: str) -> None:
    """Raise if nothing listens at the addresses. Spark would try for minutes, and then blame something else."""
    for address in addresses.split(","):
        host, _, port = address.rpartition(":")
        with suppress(OSError, ValueError), socket.create_connection((host, int(port)), 10):
            return
    raise StepError(
        f"The {what} at {addresses} cannot be reached.",
        'Start it, or correct the "spark" connection. Without that connection, Spark runs on this machine.',
    )


def _shared_driver(connection: Connection | None, given: dict[str, str]) -> Any:
    global _driver
    settings = (
        _QUIET | (_LOCAL if is_local(connection) else {}) | given | {"spark.master": _master(connection)}
    )
    if _driver and (_driver.settings != settings or _has_stopped(_driver.session)):
        _driver.session.stop()
        _driver = None
    if _driver is None:
        _driver = _Driver(settings, _start(settings, is_local(connection)))
    if settings["spark.master"].startswith("spark://"):
        _wait_for_worker(_driver)
    return _driver.session


def _has_stopped(session: Any) -> bool:
    context = session.sparkContext._jsc
    return context is None or bool(context.sc().isStopped())


def _start(settings: dict[str, str], local: bool) -> Any:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{home}/bin/java" if home else "java"):
        raise PipelineError(
            f"Spark needs Java 17 or later, and there is none {'in JAVA_HOME' if home else 'on the PATH'}.",
            "Install it (apt-get install openjdk-17-jre-headless), or connect to a Spark Connect server.",
        )
    launch = {"spark.driver.defaultJavaOptions": f"-Dlog4j2.configurationFile={_LOGGING.as_uri()}"}
    if local:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # Only what must be known before Java starts: these go on its command line, which anyone can read.
    launch |= {name: value for name, value in settings.items() if name.startswith(_NEEDED_AT_LAUNCH)}
    on_interrupt = signal.getsignal(signal.SIGINT)
    SparkContext._ensure_initialized(conf=SparkConf(loadDefaults=False).setAll(list(launch.items())))
    session = SparkSession.builder.appName("headrace").config(map=dict(settings)).getOrCreate()
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)  # Spark's handler outlives the driver that it calls.
    return session


def _wait_for_worker(driver: _Driver) -> None:
    """Wait for an executor, since a job without one waits for ever."""
    session, deadline = driver.session, time.monotonic() + _WORKER_WAIT_SECONDS
    if session.conf.get("spark.dynamicAllocation.enabled", "false") == "true":
        return
    while session.sparkContext._jsc.sc().getExecutorMemoryStatus().size() < 2:  # The driver counts as one.
        if time.monotonic() > deadline or _has_stopped(session):
            raise StepError(
                f"The Spark master at {driver.settings['spark.master']} gave this run no worker.",
                "Check that workers have free cores and memory, and can reach this machine (spark.driver.host).",
            )
        time.sleep(0.2)
