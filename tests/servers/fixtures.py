"""The servers as pytest fixtures.

`<name>_server` starts on first use and lasts for the whole run. `<name>` is a fresh database, bucket,
dataset or folder on it, with `.url` and `.json`: see `connection.Connection`.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, TypeVar

import pytest

from . import bigquery as _bigquery
from . import environment, google_auth
from . import ftp as _ftp
from . import gcs as _gcs
from . import mariadb as _mariadb
from . import mongodb as _mongodb
from . import mysql as _mysql
from . import postgres as _postgres
from . import proxy as _proxy
from . import redis as _redis
from . import s3 as _s3
from . import sftp as _sftp
from . import smtp as _smtp
from .installation import NotInstalledError, skip_outside_ci

T = TypeVar("T")


def pytest_configure(config: pytest.Config) -> None:
    # Not a fixture, so that it also covers what test modules do as they are imported.
    patch = pytest.MonkeyPatch()
    environment.isolate(patch)
    config.add_cleanup(patch.undo)


def running(server: AbstractContextManager[T]) -> Iterator[T]:
    """The body of a server's fixture. A missing server skips the test, except in CI."""
    with ExitStack() as stack:
        try:
            started = stack.enter_context(server)
        except (NotInstalledError, ModuleNotFoundError) as error:
            skip_outside_ci(f"{error}: `make test` installs the test servers")
        yield started


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[_postgres.Postgres]:
    yield from running(_postgres.start())


@pytest.fixture
def postgres(postgres_server: _postgres.Postgres) -> Iterator[_postgres.Postgres]:
    with postgres_server.fresh() as database:
        yield database


@pytest.fixture(scope="session")
def mariadb_server() -> Iterator[_mysql.MySQL]:
    yield from running(_mariadb.start())


@pytest.fixture
def mariadb(mariadb_server: _mysql.MySQL) -> _mysql.MySQL:
    return mariadb_server.fresh()


@pytest.fixture(scope="session")
def mysql_server() -> Iterator[_mysql.MySQL]:
    yield from running(_mysql.start())


@pytest.fixture
def mysql(mysql_server: _mysql.MySQL) -> _mysql.MySQL:
    return mysql_server.fresh()


@pytest.fixture(scope="session")
def mongodb_server() -> Iterator[_mongodb.MongoDB]:
    yield from running(_mongodb.start())


@pytest.fixture
def mongodb(mongodb_server: _mongodb.MongoDB) -> Iterator[_mongodb.MongoDB]:
    with mongodb_server.fresh() as database:
        yield database


@pytest.fixture(scope="session")
def mongodb_standalone_server() -> Iterator[_mongodb.MongoDB]:
    yield from running(_mongodb.start(replica_set=False))


@pytest.fixture
def mongodb_standalone(mongodb_standalone_server: _mongodb.MongoDB) -> Iterator[_mongodb.MongoDB]:
    with mongodb_standalone_server.fresh() as database:
        yield database


@pytest.fixture(scope="session")
def s3_server() -> Iterator[_s3.S3]:
    yield from running(_s3.start())


@pytest.fixture
def s3(s3_server: _s3.S3, monkeypatch: pytest.MonkeyPatch) -> _s3.S3:
    # The endpoint without the secret: code that ignores its connection is refused here, and never tries AWS.
    environment.export(monkeypatch, {"AWS_ENDPOINT_URL": s3_server.endpoint})
    return s3_server.fresh()


@pytest.fixture(scope="session")
def google_key_file() -> Iterator[Path]:
    yield from running(google_auth.start())


@pytest.fixture(scope="session")
def gcs_server(google_key_file: Path) -> Iterator[_gcs.GCS]:
    yield from running(_gcs.start(google_key_file))


@pytest.fixture
def gcs(gcs_server: _gcs.GCS, monkeypatch: pytest.MonkeyPatch) -> _gcs.GCS:
    environment.export(monkeypatch, gcs_server.env)
    return gcs_server.fresh()


@pytest.fixture(scope="session")
def bigquery_server(google_key_file: Path) -> Iterator[_bigquery.BigQuery]:
    yield from running(_bigquery.start(google_key_file))


@pytest.fixture
def bigquery(bigquery_server: _bigquery.BigQuery, monkeypatch: pytest.MonkeyPatch) -> _bigquery.BigQuery:
    environment.export(monkeypatch, bigquery_server.env)
    return bigquery_server.fresh()


@pytest.fixture(scope="session")
def ftp_server() -> Iterator[_ftp.FTP]:
    yield from running(_ftp.start())


@pytest.fixture
def ftp(ftp_server: _ftp.FTP) -> _ftp.FTP:
    return ftp_server.fresh()


@pytest.fixture(scope="session")
def ftps_server() -> Iterator[_ftp.FTP]:
    yield from running(_ftp.start(secure=True))


@pytest.fixture
def ftps(ftps_server: _ftp.FTP) -> _ftp.FTP:
    return ftps_server.fresh()


@pytest.fixture(scope="session")
def sftp_server() -> Iterator[_sftp.SFTP]:
    yield from running(_sftp.start())


@pytest.fixture
def sftp(sftp_server: _sftp.SFTP) -> _sftp.SFTP:
    return sftp_server.fresh()


@pytest.fixture(scope="session")
def smtp_server() -> Iterator[_smtp.SMTP]:
    yield from running(_smtp.start())


@pytest.fixture
def smtp(smtp_server: _smtp.SMTP) -> _smtp.SMTP:
    smtp_server.mails.clear()
    smtp_server.replies.clear()
    return smtp_server


@pytest.fixture
def redis() -> Iterator[_redis.Redis]:
    """A whole server for each test: it starts as fast as it could be emptied."""
    yield from running(_redis.start())


@pytest.fixture
def proxy() -> Iterator[Callable[[Any], _proxy.Proxy[Any]]]:
    """`proxy(postgres)` puts a proxy in front of that connection until the test ends."""
    with ExitStack() as stack:
        yield lambda target: stack.enter_context(_proxy.start(target))
