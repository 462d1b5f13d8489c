"""Computes the digests by which a run recognises an API's mirror. They cover secrets, so they are salted."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from headrace.model.api_step import ApiStep
from headrace.model.context import Context
from headrace.model.digest import digest
from headrace.model.pipeline_spec import PipelineSpec
from headrace.model.secrets import is_secret_name
from headrace.sources.mirror.manifest import Manifest
from headrace.state.receipts import Receipt


class ApiIdentity(NamedTuple):
    """The fields of the same names in a manifest."""

    scope: str
    source: str
    salt: str


def identify(
    step: ApiStep,
    pipeline: PipelineSpec,
    by_parent: bool,
    base: Manifest | None,
    receipts: Sequence[Receipt],
    context: Context,
) -> ApiIdentity:
    """Return the step's digests. The salt is its name, or the earlier name that its mirror or a receipt goes by."""
    url, *request = context.render([step.url, dict(step.params), dict(step.body or {})])
    filters = [{name: value for name, value in one.items() if not is_secret_name(name)} for one in request]

    @cache
    def scope(salt: str) -> str:
        return _slow_digest(salt, url, filters, step.records, step.cursor)

    steps = (step.name, *step.renamed_from)
    names = [f"{one}/{name}" for one in (step.pipeline, *pipeline.renamed_from) for name in steps]
    recorded = [one.inventories[name] for one in receipts for name in steps if name in one.inventories]
    known = [(base.scope, base.salt)] if base else []
    known += [(one["pattern"], one.get("note", {}).get("salt")) for one in recorded]
    # 0.1 did not record the salt.
    found = (one for stored, salt in known for one in ([salt] if salt else names) if scope(one) == stored)
    salt = next(found, names[0])
    login = vars(context.connection(step.conn)) if step.conn else None
    how: tuple[object, ...] = (step.columns, step.key, step.timezone, step.paginate, by_parent)
    how += (*filter(None, (step.date_format, step.encoding)),)
    # Another token may be another account.
    secrets = _slow_digest(salt, request, login, context.render(dict(step.headers)))
    return ApiIdentity(scope(salt), digest(scope(salt), how, secrets), salt)


def _slow_digest(salt: str, *secrets: object) -> str:
    """Return a digest that is slow to guess a password from."""
    return hashlib.scrypt(digest(*secrets).encode(), salt=salt.encode(), n=2**12, r=8, p=1, dklen=16).hex()
