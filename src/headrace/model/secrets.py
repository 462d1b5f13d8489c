"""Keeps secrets out of everything that people and logs can read."""

import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

MASK = "***"
_SHORTEST = 4  # Masking "1" or "ab" everywhere would garble messages, and give the secret away too.
_SECRET_NAME = re.compile(
    r"passw|pwd|passphrase|secret|token|credential|authorization|cookie|signature|webhook|keyfile_dict"
    r"|(api|access|private|app|subscription|auth)[-_]?key|^(key|sig|auth|appid)$",
    re.IGNORECASE,
)
_PLACE_OF_A_SECRET = re.compile(r"token_ur[li]$|(?<!webhook)_(file|path)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]+@")
_URL_QUERY = re.compile(r"(\bhttps?://[^\s?\"']*\?)([^\s\"']+)")
_known: set[str] = set()


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def keep_secret(value: object) -> None:
    """Redact this value from now on, in each encoding that a URL or an error might give it."""
    if isinstance(value, str) and len(value) >= _SHORTEST:
        _known.update({value, quote(value, safe=""), quote_plus(value), repr(value)[1:-1]})


def keep_secrets_in(value: object, name: str = "") -> None:
    """Redact whatever has a secret's name, or is inside something that has."""
    if isinstance(value, Mapping):
        for inner, item in value.items():
            # A Google key file names its secrets, and holds the project's name too.
            inherits = is_secret_name(name) and not name.endswith("keyfile_dict")
            keep_secrets_in(item, name if inherits else str(inner))
    elif isinstance(value, list):
        for item in value:
            keep_secrets_in(item, name)
    elif is_secret_name(name) and not _PLACE_OF_A_SECRET.search(name):
        keep_secret(value)


def known_secrets() -> list[str]:
    return sorted(_known.copy(), key=len, reverse=True)


def redact(text: str) -> str:
    for secret in known_secrets():
        text = text.replace(secret, MASK)
    text = _URL_PASSWORD.sub(rf"\1{MASK}@", text)
    # Any query parameter may be a key, whatever it is called.
    return _URL_QUERY.sub(lambda url: url[1] + re.sub(r"=[^&]*", f"={MASK}", url[2]), text)
