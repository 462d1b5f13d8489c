"""Sends mail through a connection in the form of Airflow's `smtp` type."""

import smtplib
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid

from headrace.filesystems.remote import media_type
from headrace.filesystems.tls import tls_context, untrusted
from headrace.model.connection import Connection
from headrace.model.errors import (
    AccessError,
    HeadraceError,
    PipelineError,
    StepError,
    TransientError,
    listed,
    shown,
    unmarked,
)

DEFAULT_CONNECTION = "smtp_default"
_IMPLICIT_TLS_PORT = 465
# As in Airflow, disable_tls alone only turns STARTTLS off, which leaves TLS from the start.
_CONNECTION_FIX = (
    "Check its host and port. For STARTTLS, as on port 587, leave the extra disable_tls out. "
    "For a server without encryption, set both disable_ssl=true and disable_tls=true."
)
_Reply = tuple[int, bytes]


@dataclass(frozen=True)
class Mail:
    """Holds a mail's recipients and content."""

    to: Sequence[str]
    """Each is an address, or several with commas between them."""
    subject: str
    text: str
    html: str | None = None
    """Sent as it is: whoever makes it escapes what goes in."""
    pictures: Mapping[str, bytes] = field(default_factory=dict)
    """By file name. The HTML shows one as <img src="cid:NAME">."""
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    """By file name."""


def send_mail(mail: Mail, connection: Connection, delivered: set[str] | None = None) -> None:
    """Send the mail to each recipient that is not in `delivered`, and add those that the server accepts.

    Pass the same set again after an error, so that nobody gets the mail twice.
    """
    delivered = set() if delivered is None else delivered
    where = f'Mail through "{connection.name}"'
    sender = connection.extra.get("from_email") or connection.login
    if connection.kind != "smtp" or not connection.host or "@" not in sender:
        raise PipelineError(
            f"{where}: it needs the type smtp, a host and a sender.",
            "Write it as smtp://login:password@host:587?from_email=etl@example.com",
        )
    if connection.extra.get("auth_type") == "oauth2":
        raise PipelineError(
            f"{where}: signing in with OAuth2 is not supported.", "Use a password, or a relay."
        )
    message = _message(mail, sender)
    if not (pending := [address for address in recipients(mail.to) if address not in delivered]):
        return
    try:
        refused = _deliver(message, pending, connection)
        delivered.update(address for address in pending if address not in refused)
    except smtplib.SMTPRecipientsRefused as error:  # Nobody got it, not even those accepted before a 421.
        refused = error.recipients
    except smtplib.SMTPResponseException as error:
        raise _reply_error(where, error) from None
    except ssl.SSLCertVerificationError as error:
        raise untrusted(where, error.verify_message) from None
    except (OSError, UnicodeError) as error:
        raise StepError(f"{where}: {error}", _CONNECTION_FIX) from None
    if refused:
        raise _recipients_error(where, refused, others_have_it=bool(delivered))


def recipients(to: Sequence[str]) -> list[str]:
    """Return the distinct addresses in `Mail.to`, without display names."""
    return list(dict.fromkeys(address.addr_spec for text in to for address in _addresses(text)))


def _recipients_error(where: str, refused: Mapping[str, _Reply], others_have_it: bool) -> HeadraceError:
    replies = listed(f"{address} ({_reply_text(*reply)})" for address, reply in refused.items())
    problem = (
        f"{where}: the server refused {replies}." + " The other recipients have the mail." * others_have_it
    )
    if any(_is_temporary(code) for code, _ in refused.values()):
        return TransientError(problem, "A 4xx reply is temporary: run again later.")
    return AccessError(problem, "Check the addresses, and that this login may send to them.")


def _is_temporary(code: int) -> bool:
    return 400 <= code < 500


def _reply_text(code: int, text: bytes | str) -> str:
    return f"{code} {unmarked(shown(text.decode(errors='replace') if isinstance(text, bytes) else text))}"


def _reply_error(where: str, error: smtplib.SMTPResponseException) -> HeadraceError:
    problem = f"{where}: the server answered {_reply_text(error.smtp_code, error.smtp_error)}."
    if _is_temporary(error.smtp_code):
        return TransientError(problem, "Run again later.")
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return AccessError(f"{where}: the server refused the login.", "Check its login and password.")
    if error.smtp_code == 552:
        return StepError(problem, "The mail may be too large: attach less, or a compressed format.")
    return StepError(problem, 'Check that this login may send mail as "from_email".')


def _deliver(message: EmailMessage, to: list[str], connection: Connection) -> Mapping[str, _Reply]:
    """Send the message, and return the recipients that the server refused. It never falls back to plain text."""
    implicit = not connection.flag("disable_ssl") and (
        connection.port in (None, _IMPLICIT_TLS_PORT) or connection.flag("disable_tls")
    )
    host, port, timeout = connection.host, connection.port or 0, float(connection.extra.get("timeout", 30))
    client = (
        smtplib.SMTP_SSL(host, port, timeout=timeout, context=tls_context(connection))
        if implicit
        else smtplib.SMTP(host, port, timeout=timeout)
    )
    try:
        if not implicit and not connection.flag("disable_tls"):
            client.starttls(context=tls_context(connection))
        if connection.login and connection.password:
            client.login(connection.login, connection.password)
        return client.send_message(message, to_addrs=to)
    finally:
        with suppress(OSError):
            client.quit()
        client.close()


def _message(mail: Mail, sender: str) -> EmailMessage:
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    [from_] = _addresses(sender)[:1]
    message["From"] = from_
    message["To"] = [address for addresses in mail.to for address in _addresses(addresses)]
    message["Subject"] = _header_text(mail.subject)
    message["Date"], message["Message-ID"] = formatdate(usegmt=True), make_msgid(domain=from_.domain)
    message.set_content(mail.text)
    if mail.html is not None:
        message.add_alternative(mail.html, subtype="html")
        *_, page = message.iter_parts()
        for name, content in mail.pictures.items():
            page.add_related(
                content, *media_type(name).split("/"), cid=f"<{_header_text(name)}>", disposition="inline"
            )
    for name, content in mail.attachments.items():
        message.add_attachment(content, *media_type(name).split("/"), filename=_header_text(name))
    return message


def _header_text(text: str) -> str:
    """Make text safe for a header: one line, with no encoded word, which could hold line breaks."""
    return " ".join(text.split()).replace("=?", "=\N{ZERO WIDTH SPACE}?")


def _addresses(text: str) -> Sequence[Address]:
    with suppress(ValueError, IndexError, AttributeError):  # How the parser fails on some bad addresses.
        header = SMTP.header_factory("To", text)
        if text.isprintable() and header.addresses and not header.defects:
            return list(header.addresses)
    raise PipelineError(
        f"{unmarked(shown(text))} is not a mail address.",
        "Write name@example.com, with commas between several.",
    )
