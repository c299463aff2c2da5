"""Users' YAML, from files and `--config`. A few aliases can stand for billions of values, so it is measured first."""

import json
import re
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import IO, Any

import yaml

from sparseloom.core.errors import InputError

MAX_CONFIG_BYTES = 2**20
MAX_VALUES = 100_000
MAX_DEPTH = 20
TOO_DEEP = f"values are nested over {MAX_DEPTH} deep, or an alias holds itself"


def check_size(root: Any) -> None:
    """Of values or YAML nodes, with each alias counted as often as it is used."""
    pending, values, characters = [(root, 0)], 0, 0
    while pending:
        item, depth = pending.pop()
        if isinstance(item, yaml.MappingNode):
            item = [node for pair in item.value for node in pair]
        elif isinstance(item, yaml.Node):
            item = item.value
        elif isinstance(item, dict):
            item = [*item, *item.values()]
        if isinstance(item, list | tuple):
            values += len(item)
            pending += ((each, depth + 1) for each in item)
        elif isinstance(item, str):
            characters += len(item)
        if depth > MAX_DEPTH:
            raise InputError(TOO_DEEP)
        if values > MAX_VALUES or characters > MAX_CONFIG_BYTES:
            raise InputError(f"with its aliases written out, over {MAX_VALUES:,} values or {MAX_CONFIG_BYTES:,} bytes")


class _StrictLoader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        check_size(node)  # before merge keys are expanded
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise InputError(f"line {key.start_mark.line + 1}: the key {key.value!r} appears twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _parse(source: str | IO[bytes], origin: str) -> Any:
    try:
        return yaml.load(source, _StrictLoader)
    except RecursionError:
        raise InputError(f"{origin}: {TOO_DEEP}") from None
    except (yaml.YAMLError, ValueError) as error:  # the latter also from a date such as 2025-13-01
        raise InputError(f"{origin}: {' '.join(str(error).split())}") from error


def read_layer(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_CONFIG_BYTES:,} bytes")
        with path.open("rb") as file:
            layer = _parse(file, str(path)) or {}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not isinstance(layer, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return layer


def without_dots(pair: str) -> str:
    """`lista.steps=5` as Snakemake takes it: `lista={"steps": "5"}`. A sweep's own keys keep their dots."""
    key, equals, text = pair.partition("=")
    first, *inner = key.split(".", 1 if key.startswith("sweep.") else -1)
    if not (equals and re.fullmatch(r"[a-zA-Z_][\w-]+", first) and all(inner)):
        raise InputError(f"--config takes KEY=VALUE, such as lista.steps=5 (got {pair!r})")
    if not inner:
        return pair
    _parse(text, f"--config {key}")
    value = yaml.load(text, yaml.BaseLoader)  # all text, as Snakemake reads it: a folder may be named 007
    return f"{first}={json.dumps(reduce(lambda v, k: {k: v}, reversed(inner), value), ensure_ascii=False)}"


def read_pairs(pairs: Iterable[str]) -> list[dict[str, Any]]:
    """A layer for each KEY=VALUE."""
    return [{key: _parse(value, f"--config {key}")} for key, _, value in (pair.partition("=") for pair in pairs)]
