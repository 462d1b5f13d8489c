"""Defines the options `on_fail` and `max_rejected`, which checks and file sources share."""

from headrace.model.step import Step

MAX_REJECTED = 0.01


def check_on_fail(step: Step, on_fail: str, most: object) -> None:
    step.require_choice("on_fail", ("stop", "reject"))
    if most is not None and on_fail != "reject":
        raise step.refuse('max_rejected= needs on_fail="reject".', "Add it, or remove max_rejected=.")
    is_count, is_fraction = type(most) is int and most >= 0, type(most) is float and 0 <= most <= 1
    if most is not None and not is_count and not is_fraction:
        raise step.refuse(
            f"max_rejected={most!r} is neither a count nor a fraction.",
            "Give 100 for 100 rows, or 0.05 for 5%.",
        )


def too_many(rejected: int, total: int, most: int | float | None) -> str | None:
    """Describe the limit if it is exceeded, or return None."""
    most = MAX_REJECTED if most is None else most
    if isinstance(most, int):
        return f"{most:,}" if rejected > most else None
    return f"{most * 100:g}%" if rejected and rejected / total > most else None
