"""Opens an SSH connection as an Airflow `sftp` or `ssh` connection says, checking the host's key."""

import logging
from base64 import b64decode
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any

from headrace.model.connection import Connection
from headrace.model.errors import AccessError, PipelineError, needs_extra
from headrace.model.log import log

with needs_extra("sftp", "SFTP"):
    import paramiko
    from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

PORT = 22
_KEEPALIVE_SECONDS = 30
_NO_CHECK_EXTRAS = ("no_host_key_check", "ignore_hostkey_verification", "allow_host_key_change")

# With no handler at all, Python would print the traceback that paramiko logs for a cut connection.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


def connect(client: Any, connection: Connection, timeout: float) -> None:
    """Connect a new paramiko.SSHClient. No password is sent until the host has proved itself."""
    extra = connection.extra
    _trust(client, connection)
    key = _private_key(connection)
    searching = not (key or connection.password)
    try:
        client.connect(
            connection.host,
            connection.port or PORT,
            username=connection.login or None,
            password=connection.password or None,
            pkey=key,
            allow_agent=searching,
            look_for_keys=searching and connection.flag("look_for_keys", True),
            compress=connection.flag("compress"),
            disabled_algorithms=extra.get("disabled_algorithms"),
            timeout=float(extra.get("conn_timeout") or extra.get("timeout") or 15),
            banner_timeout=timeout,
            auth_timeout=timeout,
            channel_timeout=timeout,
        )
    except paramiko.BadHostKeyException as error:
        raise AccessError(
            f"{connection.host}: its host key, {error.key.fingerprint}, is not the one expected.",
            "Another machine may be answering. If the key really changed, update host_key or known_hosts.",
        ) from None
    client.get_transport().set_keepalive(_KEEPALIVE_SECONDS)


class _RejectUnknownHosts(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        raise AccessError(
            f"{hostname}: its host key, {key.fingerprint}, is not known.",
            "Check that fingerprint with the server's owner. Then add the host to ~/.ssh/known_hosts, or "
            f'give the connection the extra "host_key": "{key.get_name()} {key.get_base64()}"',
        )


def _trust(client: Any, connection: Connection) -> None:
    client.set_missing_host_key_policy(_RejectUnknownHosts())
    known_hosts = connection.extra.get("known_hosts") or "~/.ssh/known_hosts"
    if connection.extra.get("host_key"):
        port = connection.port or PORT
        name = connection.host if port == PORT else f"[{connection.host}]:{port}"
        key = _host_key(connection)
        client.get_host_keys().add(name, key.get_name(), key)
    elif any(map(connection.flag, _NO_CHECK_EXTRAS)) or known_hosts.lower() == "none":
        log.warning('Connection "%s" does not check the host key of %s.', connection.name, connection.host)
        client.set_missing_host_key_policy(paramiko.AutoAddPolicy())
    elif (path := Path(known_hosts).expanduser()).is_file():
        _load_known_hosts(client, path.read_text(errors="replace").splitlines())


def _load_known_hosts(client: Any, lines: list[str]) -> None:
    """Load known hosts line by line. paramiko's own reader fails on a whole file for one line that has a marker."""
    revoked = {word for line in lines if line.startswith("@revoked") for word in line.split()[3:4]}
    for line in lines:
        if not line.lstrip().startswith(("@", "#")) and revoked.isdisjoint(line.split()):
            with suppress(InvalidHostKey, paramiko.SSHException, ValueError):
                if entry := HostKeyEntry.from_line(line.strip()):
                    for name in entry.hostnames:
                        client.get_host_keys().add(name, entry.key.get_name(), entry.key)


def _host_key(connection: Connection) -> Any:
    """Parse the connection's host key.

    Airflow takes "type base64", or the base64 alone. The bytes name their own type.
    """
    for word in connection.extra["host_key"].split():
        with suppress(ValueError, paramiko.SSHException, paramiko.UnknownKeyType):
            if word.startswith("AAAA"):
                data = b64decode(word)
                return paramiko.PKey.from_type_string(paramiko.Message(data).get_text(), data)
    raise PipelineError(
        f'Connection "{connection.name}": its host_key is not a public key.',
        'Write it as "ssh-ed25519 AAAA...". In a URL, write each + as %2B.',
    )


def _private_key(connection: Connection) -> Any:
    extra = connection.extra
    if not (extra.get("private_key") or extra.get("key_file")):
        return None
    passphrase = extra.get("private_key_passphrase") or extra.get("passphrase") or connection.password or None
    with suppress(OSError, ValueError):
        text = extra.get("private_key") or Path(extra["key_file"]).expanduser().read_text()
        for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
            with suppress(paramiko.SSHException, ValueError, IndexError):
                return kind.from_private_key(StringIO(text), passphrase)
    raise AccessError(
        f'Connection "{connection.name}": its private key cannot be read.',
        "Check key_file or private_key, and private_key_passphrase. It must be an Ed25519, ECDSA or RSA key.",
    )
