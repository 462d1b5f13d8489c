"""Computes short, stable digests of values."""

import json
from hashlib import blake2b


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return blake2b(text.encode(), digest_size=16).hexdigest()
