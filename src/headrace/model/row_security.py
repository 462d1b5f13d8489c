"""Stops a write when row-level security has begun to hide rows of its sources."""

from collections import Counter
from collections.abc import Mapping

from headrace.model.context import Context
from headrace.model.errors import DataError, listed
from headrace.model.log import log
from headrace.model.step import Step

Policies = Mapping[str, str]
"""Maps each table that was read through row-level security to a hash of the policies that applied."""


def check_policies(step: Step, target: str, before: Policies | None, now: Policies, context: Context) -> None:
    """Stop if a policy applies that did not at the last write. `before` is None if that is not on record."""
    # By hash, since a template may name another table in each run.
    if before is None or not (new := Counter(now.values()) - Counter(before.values())):
        return
    tables = [table for table, policy in now.items() if policy in new and before.get(table) != policy]
    change = "has changed on" if all(table in before for table in tables) else "now applies to"
    problem = f"{step.label}: row-level security {change} {listed(tables)}, so {target} may lose hidden rows."
    if not context.full:
        raise DataError(
            problem,
            "Read as a user who sees all rows, such as one with BYPASSRLS. To accept the rows that are visible "
            f"now, run once with --full: `headrace run {step.pipeline} --full`.",
        )
    log.warning("%s --full accepts that.", problem)
