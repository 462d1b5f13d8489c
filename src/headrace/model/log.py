"""Defines the one logger that Headrace writes to."""

import logging

from headrace.model.secrets import redact


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


log = logging.getLogger("headrace")
log.addFilter(_without_secrets)
