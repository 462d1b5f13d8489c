"""Says which steps must not run at the same time, though no rows pass between them."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from headrace.model.command_step import CommandStep
from headrace.model.errors import HeadraceError
from headrace.model.file_step import FileStep
from headrace.model.load_step import LoadStep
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
        """By database."""

    def predecessors(self, node: Node[Step]) -> list[Step]:
        """Return the steps that must end before `node` begins. Call it for each node, in the graph's order.

        Loads of one database commit in that order, and a table is read after a load declared before it that names it.
        """
        step = node.step
        if node.has_run or not isinstance(step, LoadStep | TablesStep | TableStep):
            return []
        writers = [self._writers[self._database(conn)] for conn in step.connections()]
        if isinstance(step, TableStep):
            return [writer for writer in writers[0] if _may_write_for(writer, step)]
        earlier = [one[-1] for one in writers if one]
        writers[-1].append(step)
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
        """Return one name for all connections to a database."""
        with suppress(HeadraceError):  # The step itself reports it.
            found = self._context.connection(conn)
            return f"{found.kind} {found.host} {found.port} {found.schema}"
        return conn


def _may_write_for(writer: Step, source: TableStep) -> bool:
    name = writer.table.rpartition(".")[2].strip('"') if isinstance(writer, LoadStep) else ""
    return name.lower() in f"{source.table} {source.query}".lower()
