"""Read, layer and check the configuration, and expand a sweep into variants."""

import difflib
import json
import math
from collections import Counter
from collections.abc import Iterable
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sparseloom.core.errors import InputError
from sparseloom.pipeline.config.section import Section
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.config.yaml_input import check_size, read_layer
from sparseloom.pipeline.locations import CONFIG, workflow_root

MAX_VARIANTS = 1000
WHOLE_MAPPINGS = ("test", "sweep")  # a later layer replaces these, where it would merge others
UNSWEPT = (
    "preset",
    "sweep",
    "device",
    "tracking",
    "dictionary.shards_per_job",
    "dictionary.refine_as_jobs",
    "restore.files_per_job",
)
SECTIONS = {n: type(f.default) for n, f in Settings.model_fields.items() if isinstance(f.default, Section)}


def _overlay(base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in layer.items():
        if value is None and (key in SECTIONS or key == "sweep"):
            continue  # a heading whose lines are all commented out
        if isinstance(value, dict) and isinstance(base.get(key), dict) and key not in WHOLE_MAPPINGS:
            value = _overlay(base[key], value)
        merged[key] = value
    return merged


def _suggestion(key: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(key, known, 1)
    return f" (did you mean {close[0]}?)" if close else ""


def _explain(problem: Any) -> str:
    where = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        section = SECTIONS[where[0]] if len(where) > 1 else Settings
        return f"{'.'.join(where)} is not a setting{_suggestion(where[-1], section.model_fields)}"
    message = problem["msg"].removeprefix("Value error, ")
    given = "" if isinstance(problem["input"], dict | list) else f" (got {problem['input']!r})"
    return f"{'.'.join(where)}: {message}{given}" if where else message


def validate(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise InputError("; ".join(map(_explain, error.errors()))) from None


def preset_layer(name: str) -> dict[str, Any]:
    presets = {path.stem: path for path in (workflow_root() / "workflow/presets").glob("*.yaml")}
    if name not in presets:
        raise InputError(f"there is no preset {name!r}: choose from {', '.join(sorted(presets))}")
    return read_layer(presets[name]) | {"preset": name}


def load_settings(overrides: dict[str, Any] | None = None, override_files: Iterable[Path] = ()) -> Settings:
    """The defaults, then the preset, then `./config.yaml`, then the overrides. Any of them may name the preset."""
    for path in override_files:
        read_layer(Path(path))  # Snakemake has merged these already, but lets a repeated key pass
    try:
        check_size(overrides)
    except InputError as error:
        raise InputError(f"--config: {error}") from None
    layers = [read_layer(CONFIG) if CONFIG.exists() else {}, dict(overrides or {})]
    if names := [name for layer in layers if (name := layer.pop("preset", None))]:
        layers.insert(0, preset_layer(str(names[-1])))
    return validate(reduce(_overlay, layers, {}))


def flatten(settings: Settings) -> dict[str, Any]:
    """Dotted keys, without those that cannot change a result."""
    flat: dict[str, Any] = {}
    for name, value in settings.model_dump(mode="json").items():
        if name not in UNSWEPT:
            flat |= {f"{name}.{key}": each for key, each in value.items()} if name in SECTIONS else {name: value}
    return {key: value for key, value in flat.items() if key not in UNSWEPT}


def show(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {show(each)}" for key, each in value.items()) + "}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def expand(settings: Settings) -> list[tuple[dict[str, str], Settings]]:
    """Each variant's swept values as text, and its settings."""
    known, base = flatten(settings), settings.model_dump(exclude={"sweep"})
    for key in settings.sweep:
        if key not in known:
            raise InputError(f"sweep: {key} is not a setting that can vary{_suggestion(key, known)}")
    if (count := math.prod(map(len, settings.sweep.values()))) > MAX_VARIANTS:
        raise InputError(f"sweep has {count:,} variants, over the limit of {MAX_VARIANTS:,}")
    variants = []
    for values in product(*settings.sweep.values()):
        layers = (
            reduce(lambda v, k: {k: v}, reversed(key.split(".")), value) for key, value in zip(settings.sweep, values)
        )
        variant = validate(reduce(_overlay, layers, base))
        flat = flatten(variant)
        variants.append(({key: show(flat[key]) for key in settings.sweep}, variant))
    if repeated := [name for name, times in Counter(str(swept) for swept, _ in variants).items() if times > 1]:
        raise InputError(f"sweep lists the same value twice: {repeated[0]}")
    return variants


def _commented(model: type[Section], indent: str) -> Iterable[str]:
    defaults = model().model_dump(mode="json")
    for name, field in model.model_fields.items():
        if field.description:
            yield f"{f'{indent}# {name}: {show(defaults[name])}':<35}  # {field.description}"


def template() -> str:
    """The text of a new `config.yaml`."""
    lines = [
        "# sparseloom's settings, each at its default. Remove a `# ` to change one.",
        "# What is set here overrides the preset; `--config` overrides both.",
        "",
        *_commented(Settings, ""),
    ]
    for name, section in SECTIONS.items():
        lines += ["", f"# {section.__doc__}", f"{name}:", *_commented(section, "  ")]
    return "\n".join(lines) + "\n"
