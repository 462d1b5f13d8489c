"""Sets up the command's own process for a quick start."""

import gc
import os
import signal
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from headrace.model.pipeline_spec import PipelineSpec


@dataclass
class _Absent:
    """Hides libraries from the import system, as if they were not installed."""

    names: set[str]

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self.names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


class OwnProcess:
    """Marks that the command has its own process, as it does unless it was called from Python."""

    def __enter__(self) -> "OwnProcess":
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as for Ctrl-C.
        # Most objects are modules that live to the end: looking through them costs a small run a tenth of its time.
        gc.set_threshold(250_000)
        return self

    def __exit__(self, *_: object) -> None:
        gc.freeze()

    def prepare_for(self, pipelines: Iterable[PipelineSpec]) -> None:
        """Start pyarrow as the base install has it, if no step is the user's own code.

        If they are installed, it spends 60 ms on importing NumPy, and may spend 200 ms on pandas.
        """
        from headrace.runtime.context import RunContext
        from headrace.runtime.warm_up import plain_databases

        used = [plain_databases(pipeline, RunContext(pipeline)) for pipeline in pipelines]
        if None in used or sys.modules.keys() & {"pyarrow", "numpy", "pandas"}:
            return
        sys.meta_path.insert(0, absent := _Absent({"numpy", "pandas"}))

        import pyarrow  # noqa: F401

        if any("postgres" in kinds for kinds in filter(None, used)):
            absent.names.remove("numpy")  # That store uses it, on plain buffers.
            os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its threads would only spin, for 50 ms.
