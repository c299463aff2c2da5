"""Digests of settings, files and code."""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from sparseloom.core.files import file_digest
from sparseloom.pipeline.jobs.imports import Imports, imports_in
from sparseloom.pipeline.locations import PACKAGE

OWN_NAME = "sparseloom"
# These never change what a stage computes.
INCIDENTAL = (
    "core.errors",
    "core.files",
    "core.progress",
    "pipeline.locations",
    "pipeline.jobs.job",
    "pipeline.jobs.fingerprint",
)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _source(module: str) -> Path:
    """Of a module or package, named from within sparseloom, whose own name is empty."""
    place = PACKAGE.joinpath(*module.split("."))
    return place / "__init__.py" if place.is_dir() else place.with_suffix(".py")


def _tokens(node: Any) -> Iterator[str]:
    """A syntax tree without docstrings, and without the empty parts that differ between Python versions."""
    if isinstance(node, ast.Constant):
        yield repr(node.value)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    elif isinstance(node, ast.AST):
        yield f"{type(node).__name__}("
        for name, value in ast.iter_fields(node):
            if isinstance(node, ast.JoinedStr):
                value = [part for part in value if getattr(part, "value", None) != ""]
            if value is not None and value != []:
                yield name
                yield from _tokens(value)
        yield ")"
    elif isinstance(node, list):
        for item in node:
            yield from _tokens(item)
    else:
        yield str(node)


def syntax_digest(tree: ast.AST) -> str:
    return digest(" ".join(_tokens(tree)))


@cache
def _analyse(path: Path, source: bytes) -> tuple[str, Imports]:
    """A module's digest, with that of any kernel source or template that it names, and its imports."""
    tree, resources = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and str(node.value)[1:].endswith((".cu", ".jinja")):  # not a bare suffix
            resources += [file_digest(each) for each in path.parent.rglob(f"?*{Path(str(node.value)).suffix}")]
    package = ".".join([OWN_NAME, *path.parent.relative_to(PACKAGE).parts])
    return digest([syntax_digest(tree), sorted(resources)]), imports_in(tree, package)


def _analysed(module: str) -> tuple[str, Imports]:
    path = _source(module)
    return _analyse(path, path.read_bytes() if path.exists() else b"")  # a folder needs no __init__.py


def modules_behind(name: str) -> Iterator[str]:
    """Those of ours that run when this dotted name is imported, and those from which a package re-exports it."""
    if name.partition(".")[0] != OWN_NAME:
        return
    yield (module := "")
    for part in name.split(".")[1:]:
        if _source(inner := f"{module}.{part}".lstrip(".")).exists():
            yield (module := inner)
            continue
        lazy = _analysed(module)[1].lazy
        for origin in lazy.values() if part == "*" else filter(None, [lazy.get(part)]):
            yield from modules_behind(origin)
        return


def code_digests(root: str, without: tuple[str, ...] = ()) -> dict[str, str]:
    """Of a module and all that it imports, but for the packages `without`, which a job will not reach."""
    digests: dict[str, str] = {}
    pending = [*modules_behind(f"{OWN_NAME}.{root}")]
    while pending:
        module = pending.pop()
        if module not in digests and module not in INCIDENTAL and module.partition(".")[0] not in without:
            digests[module], imports = _analysed(module)
            pending += [each for name in imports.used for each in modules_behind(name)]
    return digests


def stamp_code(modules: list[str]) -> dict[str, str]:
    """Digests of the modules' bytes: a quick way to see that nothing was edited."""
    return {module: file_digest(_source(module)) for module in modules if _source(module).exists()}
