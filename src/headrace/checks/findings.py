"""Caches what a check last found, so that it need not look at the same rows again."""

import time
from dataclasses import asdict, dataclass, field

from headrace.filesystems.documents import read_replaceable, write_document
from headrace.filesystems.locate import lake
from headrace.model.context import Context
from headrace.model.step import Step
from headrace.state.layout import folder_of

FORMAT = 1


@dataclass
class Findings:
    version: str
    """Holds a digest of the rows and the rules together."""
    window: str | None
    read_at: float
    read: int
    failed: int
    """Says how many rows break any rule."""
    counts: dict[str, int]
    newest: dict[str, float | None] = field(default_factory=dict)
    """Holds the newest value of each column in `fresh=`, which goes stale without any new row."""
    files: int = 0
    """Says how many files there are, if some are unreadable."""

    def is_newer_than(self, other: "Findings") -> bool:
        return self.window == other.window and other.read_at < self.read_at <= time.time()


def load_findings(step: Step, context: Context) -> Findings | None:
    if context.dry or not context.find_connection("lake"):
        return None
    with lake(context) / _path(step) as location:
        document = read_replaceable(location, FORMAT, context)
    return Findings(**document["findings"]) if document else None


def save_findings(step: Step, findings: Findings, context: Context) -> None:
    if context.find_connection("lake"):
        with lake(context) / _path(step) as location:
            write_document(location, FORMAT, {"findings": asdict(findings)}, context)


def _path(step: Step) -> str:
    return f"{folder_of('check findings', step.pipeline)}/{step.name}.json"
