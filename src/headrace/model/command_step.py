"""Declares the `command` step."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from headrace.model.step import Step, as_names

# Programs that take code as an argument, and the flags that bring it.
_CODE_FLAGS = {
    r"(ba|z|da|k|fi)?sh": r"-[a-z]*c[a-z]*",
    r"python[\d.]*|psql": r"-c|--command",
    r"Rscript|R|node|perl|ruby|mysql": r"-e|--eval|--execute",
}


@dataclass(kw_only=True, eq=False, repr=False)
class CommandStep(Step):
    kind = "command"

    argv: Sequence[str]
    inputs: Mapping[str, str] = field(default_factory=dict)
    """Maps each input step to the name of the file that holds its rows."""
    outputs: Mapping[str, str] = field(default_factory=dict)
    """Maps each result's step name to the name of its file."""
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None
    timezone: str | None = None
    """Holds the zone that the zoneless timestamps in its outputs are in."""
    image: str | None = None
    """Makes the command run as a Kubernetes pod under Airflow."""
    pod: Mapping[str, Any] = field(default_factory=dict)
    """Holds more arguments for KubernetesPodOperator, and `transfer_image`."""

    def __post_init__(self) -> None:
        self.argv = ["sh", "-c", self.argv] if isinstance(self.argv, str) else list(map(str, self.argv))
        self.inputs, self.outputs, self.env = _files(self.inputs), _files(self.outputs), self.env or {}
        if not self.argv:
            raise self.refuse("it names no program.", 'Give a list, such as ["echo", "hello"].')
        if self.pod and self.image is None:
            raise self.refuse("pod= has no effect without an image.", 'Add image="...".')
        if any("{{" in code or "{%" in code for code in self._code_arguments()):
            raise self.refuse(
                "a template inside a script would let its value run as code.",
                'Pass it in the environment: env={"NAME": "{{ ... }}"}, and "$NAME" in the script.',
            )

    def _code_arguments(self) -> list[str]:
        code = []
        for program, flag in _CODE_FLAGS.items():
            started = False
            for argument, following in zip(self.argv, self.argv[1:], strict=False):
                started |= bool(re.fullmatch(program, PurePath(argument).name))
                if started and re.fullmatch(flag, argument):
                    code.append(following)
        return code

    def reads(self) -> tuple[str, ...]:
        return tuple(self.inputs)

    def provides(self) -> tuple[str, ...]:
        return tuple(self.outputs)


def _files(given: Any) -> dict[str, str]:
    """Map steps to file names, given steps, file names such as "orders.csv", or such a mapping."""
    if isinstance(given, Mapping):
        return dict(zip(as_names(list(given)), given.values(), strict=True))
    return {name.partition(".")[0]: name if "." in name else f"{name}.parquet" for name in as_names(given)}
