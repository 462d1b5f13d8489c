"""Says which steps must not run at the same time, though no rows pass between them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from headrace.model.command_step import CommandStep
from headrace.model.errors import HeadraceError
from headrace.model.file_step import FileStep
from headrace.model.load_step import LoadStep
from headrace.model.names import bare_table_name
from headrace.model.python_step import PythonStep
from headrace.model.step import Step
from headrace.model.table_step import TableStep
from headrace.model.tables_step import TablesStep
from headrace.nodes import Node
from headrace.runtime.context import RunContext


class Exclusion:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._writers: dict[str, list[Step]] = defaultdict(list)
        self._readers: dict[str, list[TableStep]] = defaultdict(list)

    def predecessors(self, node: Node[Step]) -> list[Step]:
        """Return the steps that must end before `node` begins. Call it for each node, in the graph's order.

        Loads of one database commit in that order, and so go the reads and the loads of a table that both name.
        """
        step = node.step
        if node.has_run or not isinstance(step, LoadStep | TablesStep | TableStep):
            return []
        *sources, own = map(self._database, step.connections())
        if isinstance(step, TableStep):
            self._readers[own].append(step)
            return [writer for writer in self._writers[own] if _may_write_for(writer, step)]
        earlier = [writer for database in (*sources, own) for writer in self._writers[database][-1:]]
        earlier += [
            one for one in self._readers[own] if any(_may_write_for(part, one) for part in node.steps)
        ]
        self._writers[own] += node.steps
        return earlier

    def allows(self, node: Node[Step], running: Iterable[Node[Step]]) -> bool:
        """Say whether `node` may start. A command may open a DuckDB file, and would fail if it found it locked."""
        if not any(isinstance(other.step, CommandStep) for other in running):
            return True
        return not any(self._database(conn).startswith("duckdb ") for conn in node.step.connections())

    def clear_way_for(self, node: Node[Step]) -> None:
        """Close the pooled connections that could get in the way of a step that is about to work."""
        if isinstance(node.step, PythonStep | CommandStep):
            self._context.pool.close()  # The user's code may change what a connection knows of its server.
        elif not isinstance(node.step, LoadStep | TablesStep | FileStep):
            self._context.pool.close(only_files=True)

    def _database(self, conn: str) -> str:
        """Return one name for all connections to a database. It leaves out the host, which has many names."""
        with suppress(HeadraceError):  # The step itself reports it.
            found = self._context.connection(conn)
            return f"{found.kind} {found.schema}"
        return conn


def _may_write_for(writer: Step, source: TableStep) -> bool:
    if not isinstance(writer, LoadStep):
        return True
    name = re.escape(bare_table_name(writer.table))
    return bool(
        re.search(rf"(?<!\w){name}(?!\w)", f"{source.table or ''} {source.query or ''}", re.IGNORECASE)
    )
