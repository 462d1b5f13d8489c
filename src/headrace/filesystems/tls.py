"""Reads TLS settings from a connection's extras."""

import ssl

from headrace.model.connection import Connection
from headrace.model.errors import AccessError, PipelineError


class UntrustedError(AccessError):
    """Signals that a server's certificate was refused."""


def verification(connection: Connection) -> bool | str:
    """Return the `verify` extra: whether to check the server's certificate, or the CA file to check it against."""
    verify = str(connection.extra.get("verify", connection.extra.get("verify_ssl", True)))
    flags = {"false": False, "0": False, "true": True, "1": True, "none": True, "": True}
    return flags.get(verify.lower(), verify)


def tls_context(connection: Connection) -> ssl.SSLContext:
    verify, cert = verification(connection), connection.extra.get("cert")
    try:
        context = ssl.create_default_context(cafile=verify if isinstance(verify, str) else None)
        if cert:
            context.load_cert_chain(*([cert] if isinstance(cert, str) else cert))
    except OSError as error:
        raise PipelineError(
            f'Connection "{connection.name}": a certificate file cannot be used ({error.strerror}).',
            'Check the paths in its "verify" and "cert" extras.',
        ) from None
    if verify is False:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def untrusted(where: str, reason: object) -> AccessError:
    return UntrustedError(
        f"{where}: the server's certificate is not trusted ({reason}).",
        'If a private authority signed it, give the path of its CA file in the connection\'s "verify" extra.',
    )
