"""Applies `airflow_settings.yaml`: connections, variables and pools, in the form that Astro's command line uses."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
import yaml

from headrace.model.connection import Connection
from headrace.model.errors import PipelineError, did_you_mean

NAME = "airflow_settings.yaml"
_CONNECTION_PARTS = ("host", "schema", "login", "password", "port", "extra")
_FLAG_OR_COUNT = re.compile(r"[Tt]rue|[Ff]alse|0|[1-9][0-9]{0,5}")

Entry = dict[str, Any]
Settings = dict[str, list[Entry]]


def _connection(entry: Entry) -> Entry:
    name = entry["conn_id"]
    if entry.get("conn_uri"):
        found = Connection.parse(name, entry["conn_uri"])
    else:
        fields = {part: entry.get(f"conn_{part}") for part in _CONNECTION_PARTS}
        found = Connection.from_fields(name, fields | {"conn_type": entry["conn_type"]})
    parts = {part: getattr(found, part) or None for part in _CONNECTION_PARTS}
    extra = json.dumps(found.extra) if found.extra else None
    return parts | {"connection_id": name, "conn_type": found.conn_type, "extra": extra}


def _variable(entry: Entry) -> Entry:
    value = entry.get("variable_value", "")
    return {"key": entry["variable_name"], "value": value if isinstance(value, str) else json.dumps(value)}


def _pool(entry: Entry) -> Entry:
    return {
        "name": entry["pool_name"],
        "slots": int(entry["pool_slot"]),
        "description": entry.get("pool_description"),
    }


# Each list's keys, and what makes an entry into the REST API's form.
_LISTS: dict[str, tuple[list[str], Callable[[Entry], Entry]]] = {
    "connections": ([f"conn_{part}" for part in ("id", "type", "uri", *_CONNECTION_PARTS)], _connection),
    "variables": (["variable_name", "variable_value"], _variable),
    "pools": (["pool_name", "pool_slot", "pool_description"], _pool),
}


def read_settings(project: Path) -> Settings:
    if not (project / NAME).is_file():
        return {}
    lists = _mapping(
        _mapping(_document(project / NAME), ["airflow"], NAME).get("airflow"), list(_LISTS), NAME
    )
    settings: Settings = {}
    for kind, entries in lists.items():
        keys, convert = _LISTS[kind]
        if entries and not isinstance(entries, list):
            raise PipelineError(f"{NAME}: {kind} is not a list.", 'Start each entry with "- ".')
        for number, given in enumerate(entries or (), 1):
            where = f"{NAME}, {kind} entry {number}"
            # Astro's template has entries with every value left blank.
            entry = {key: value for key, value in _mapping(given, keys, where).items() if value}
            try:
                settings.setdefault(kind, []).extend([convert(entry)] if keys[0] in entry else [])
            except KeyError as missing:
                raise PipelineError(f"{where}: it has no {missing.args[0]}.", "Add it.") from None
            except (ValueError, TypeError, AttributeError):
                fix = "A port and a pool's slots are numbers, and conn_extra is a mapping or JSON."
                raise PipelineError(f"{where}: a value has the wrong form.", fix) from None
    return {kind: entries for kind, entries in settings.items() if entries}


class _Loader(yaml.SafeLoader):
    """Keeps every value as it is written: YAML would make the password 0123 the number 83, and NO false."""

    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Build a mapping, parsing only an extra's flags and plain numbers: to Airflow's hooks, the text "false" is
        true.
        """
        for key, extra in node.value:
            is_extra = key.value == "conn_extra" and isinstance(extra, yaml.MappingNode)
            for _, item in extra.value if is_extra else ():
                if (
                    isinstance(item, yaml.ScalarNode)
                    and not item.style
                    and _FLAG_OR_COUNT.fullmatch(item.value)
                ):
                    item.tag = f"tag:yaml.org,2002:{'int' if item.value.isdecimal() else 'bool'}"
        return super().construct_mapping(node, deep)


def _document(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)  # The error's own text would quote the line, secrets too.
        raise PipelineError(
            f"{NAME}{f' line {mark.line + 1}' if mark else ''} is not valid YAML.", "Fix it."
        ) from None


def _mapping(value: Any, keys: list[str], where: str) -> Entry:
    if value and not isinstance(value, dict):
        raise PipelineError(f"{where}: a mapping was expected.", f"Its keys are {', '.join(keys)}.")
    for key in value or ():
        if key not in keys:
            raise PipelineError(f'{where}: "{key}" is not known.', did_you_mean(str(key), keys, "keys"))
    return dict(value or {})


def apply_settings(settings: Settings, api: httpx.Client) -> None:
    """Send the settings to Airflow. The file wins over what has the same name there, and removes nothing."""
    for kind, entries in settings.items():
        for number, entry in enumerate(entries, 1):
            if not (answer := _store(kind, entry, api)).is_success:
                cause = f"status {answer.status_code}"
                if answer.status_code == httpx.codes.UNPROCESSABLE_ENTITY:
                    problem = answer.json()["detail"][0]
                    cause = f"{problem['loc'][-1]}: {problem['msg']}"
                raise PipelineError(
                    f"{NAME}, {kind} entry {number}: Airflow refused it ({cause}).", "Fix it."
                )


def _store(kind: str, entry: Entry, api: httpx.Client) -> httpx.Response:
    if kind == "pools":  # The default pool cannot be deleted.
        action = {"action": "create", "entities": [entry], "action_on_existence": "overwrite"}
        return api.patch("/api/v2/pools", json={"actions": [action]})
    # Not in bulk: some versions of Airflow copy such a request to their audit log, secrets included.
    api.delete(f"/api/v2/{kind}/{quote(entry.get('key') or entry['connection_id'], safe='')}")
    return api.post(f"/api/v2/{kind}", json=entry)
