"""A mail server that keeps what it is sent. A login is optional, but a wrong one is refused."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import Any

from . import background
from .connection import PASSWORD, USER, Connection
from .ports import HOST


@dataclass(frozen=True)
class Mail:
    sender: str
    recipients: list[str]
    message: EmailMessage


@dataclass(frozen=True, kw_only=True)
class SMTP(Connection):
    scheme = conn_type = "smtp"

    mails: list[Mail]
    replies: dict[str, list[str]]
    """For an address, the replies to its next RCPT commands. When they run out it is accepted."""


@contextmanager
def start() -> Iterator[SMTP]:
    from aiosmtpd import smtp

    mails: list[Mail] = []
    replies: dict[str, list[str]] = {}

    class Inbox:
        async def handle_RCPT(self, server: Any, session: Any, envelope: Any, address: str, _: Any) -> str:
            if replies.get(address):
                return replies[address].pop(0)
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
            message = message_from_bytes(envelope.content, policy=policy.default)
            mails.append(Mail(envelope.mail_from, envelope.rcpt_tos, message))
            return "250 OK"

    def authenticate(server: Any, session: Any, envelope: Any, mechanism: str, given: Any) -> Any:
        return smtp.AuthResult(success=tuple(given) == (USER.encode(), PASSWORD.encode()), handled=False)

    def session() -> Any:
        return smtp.SMTP(
            Inbox(),
            hostname="localhost",
            authenticator=authenticate,
            auth_require_tls=False,
            enable_SMTPUTF8=True,
        )

    with background.serve(lambda: asyncio.get_running_loop().create_server(session, HOST, 0)) as port:
        extra = {"disable_ssl": True, "disable_tls": True, "from_email": "headrace@example.com"}
        yield SMTP(port=port, extra=extra, mails=mails, replies=replies)
