"""Declares the `load` step."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from headrace.model.step import Step, as_names

MODES = ("replace", "upsert", "append", "history")
VALID_FROM, VALID_TO = "valid_from", "valid_to"


@dataclass(kw_only=True, eq=False, repr=False)
class LoadStep(Step):
    kind = "load"
    has_rows = False

    step: str
    conn: str
    table: str
    mode: str
    key: tuple[str, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    not_null: tuple[str, ...] = ()
    window: str | None = None
    scope: tuple[str, ...] = ()
    latest: str | None = None
    allow_empty: bool = False
    takeover: bool = False
    evolve: bool = False
    """Says whether the step may lose columns, and a table that Headrace did not create may gain some and widen."""
    ledger_schema: str | None = None

    def __post_init__(self) -> None:
        self.key, self.not_null, self.scope = (
            as_names(self.key),
            as_names(self.not_null),
            as_names(self.scope),
        )
        self.types = self.types or {}
        if not self.mode:
            raise self.refuse(
                "it needs a mode.",
                'Add mode="replace" (exactly these rows), "upsert" (add or update by key), '
                '"append" (add what is new) or "history" (keep every version).',
            )
        self.require_choice("mode", MODES)
        if not self.key and (self.mode in ("upsert", "history") or self.latest):
            needs = "latest=" if self.latest else f'mode="{self.mode}"'
            raise self.refuse(f"{needs} needs a key.", 'Add key="id", or a list of columns.')
        if (self.window or self.scope) and self.mode != "replace":
            raise self.refuse(
                'window= and scope= limit mode="replace" only.', "Remove them, or change the mode."
            )

    @property
    def owns_table(self) -> bool:
        """Say whether the step defines the whole target, so that rows it lacks are removed or closed."""
        return self.mode == "history" or (self.mode == "replace" and not self.window and not self.scope)

    @property
    def removes_rows(self) -> bool:
        return self.mode in ("replace", "history")

    @property
    def is_keyless_append(self) -> bool:
        return self.mode == "append" and not self.key

    def reads(self) -> tuple[str, ...]:
        return (self.step,)

    def connections(self) -> tuple[str, ...]:
        return (self.conn,)

    def mentions(self, column: str) -> bool:
        return column in (*self.key, *self.scope, *self.types, self.latest)
