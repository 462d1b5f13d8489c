"""Declares the `python` step."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headrace.model.step import Step

RUN_PARAMETER = "run"


@dataclass(kw_only=True, eq=False, repr=False)
class PythonStep(Step):
    kind = "python"

    function: Callable[..., Any]
    timezone: str | None = None
    """Holds the zone that the zoneless timestamps it returns are in."""
    engine: str | None = None
    """With "spark", makes the function take Spark DataFrames, and lets it return one."""
    effects: bool = False
    """Says whether it changes something outside, so that no plan or test may call it."""

    def __post_init__(self) -> None:
        self.require_choice("engine", (None, "spark"))
        if any("pyspark" in str(parameter.annotation) for parameter in self.parameters.values()):
            self.engine = "spark"

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Return the parameters that the run fills. One with a default keeps it."""
        return {
            name: parameter
            for name, parameter in inspect.signature(self.function).parameters.items()
            if parameter.default is parameter.empty
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }

    def reads(self) -> tuple[str, ...]:
        return tuple(name for name in self.parameters if name != RUN_PARAMETER)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the decorated function, which stays callable for its own tests."""
        return self.function(*args, **kwargs)
