"""Matches names of columns and tables, which keep their spelling and match without regard to case."""

from collections.abc import Iterable

from headrace.model.errors import DataError, PipelineError, did_you_mean


def find_name(name: str, names: Iterable[str]) -> str | None:
    matches = [candidate for candidate in names if candidate.lower() == name.lower()]
    return name if name in matches else next(iter(matches), None)


def resolve_names(wanted: Iterable[str], names: list[str], where: str) -> list[str]:
    """Return the columns that an option names, as the data spells them."""
    resolved = []
    for name in wanted:
        if (found := find_name(name, names)) is None:
            raise PipelineError(
                f'{where}: there is no column "{name}".', did_you_mean(name, names, "columns")
            )
        resolved.append(found)
    return resolved


def refuse_clashing_names(names: Iterable[str], where: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            raise DataError(
                f'{where}: the columns "{seen[name.lower()]}" and "{name}" have the same name.',
                "Rename one of them: names match without regard to case.",
            )
        seen[name.lower()] = name


def bare_table_name(table: str) -> str:
    """Return a table's name without its schema or quotes, in lower case."""
    return table.rpartition(".")[2].strip('"`').lower()
