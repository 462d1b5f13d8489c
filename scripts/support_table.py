"""Writes docs/support.md from what each store declares. Run it as: python -m scripts.support_table"""

from importlib import import_module
from pathlib import Path

from headrace.stores.registry import BUILT_IN

PAGE = Path(__file__).parents[1] / "docs" / "support.md"
_INTRODUCTION = """\
# What each database supports

Every one is a source, and a target in all four modes. This page is generated from what the stores declare.
"""
_NOTES = """
- A store that was tested against a stand-in or an emulator has **never been run against the real service**.
- A MongoDB server that is not in a replica set has no transactions. It takes only keyed loads, readers can see one
  midway, and a retry finishes it. It refuses `p.transaction()`.
- Where keys are not enforced, Headrace keeps its own rows unique, and cannot stop other writers.
- DuckDB enforces no key on a table whose first load had over a million rows: see [its keys](stores/duckdb.md#keys).
"""
_ROWS = {
    "Tested against": lambda can: can.tested_against,
    "Reads with": lambda can: can.bulk_read,
    "Writes with": lambda can: can.bulk_write,
    "Rows and ledger commit together": lambda can: can.transactions,
    "`p.transaction()` commits several loads together": lambda can: can.transactions,
    "A change of schema commits with them": lambda can: can.transactional_ddl,
    "Loads at the same moment": lambda can: "Wait for a lock" if can.locks else "One wins, the other retries",
    "Keys are enforced": lambda can: can.enforces_keys,
    "`p.tables` reads one snapshot": lambda can: can.snapshots,
    "Scans are billed": lambda can: can.billed_scans,
}


def page():
    stores = {
        package: getattr(import_module(f"headrace.stores.{package}.store"), name).capabilities
        for package, name in BUILT_IN.values()
    }
    titles = [f"[{can.title}](stores/{package}.md)" for package, can in stores.items()]
    rows = [
        ["", *titles],
        ["---"] * (len(stores) + 1),
        ["Extra", "", *(f"`{name}`" for name in list(stores)[1:])],
    ]
    for label, tell in _ROWS.items():
        rows.append(
            [label, *({True: "Yes", False: "No"}.get(tell(can), tell(can)) for can in stores.values())]
        )
    return "\n".join([_INTRODUCTION, *(f"| {' | '.join(row)} |" for row in rows), _NOTES])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
