"""Digests of settings, files and code."""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from sparseloom.files import file_digest
from sparseloom.pipeline.locations import PACKAGE

# These never change what a stage computes.
INCIDENTAL = ("errors", "files", "progress", "pipeline.job", "pipeline.locations", "pipeline.fingerprint")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _source(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")).with_suffix(".py")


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


@cache
def _analyse(module: str, source: bytes) -> tuple[str, frozenset[str]]:
    """A module's digest, with that of any kernel source or template that it names, and its imports."""
    tree, imported, resources = ast.parse(source), set(), []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module and node.module.partition(".")[0] == PACKAGE.name:
            imported |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Constant) and str(node.value)[1:].endswith((".cu", ".jinja")):
            # A file's name, then, and not a bare suffix.
            resources += [
                file_digest(path) for path in _source(module).parent.glob(f"?*{Path(str(node.value)).suffix}")
            ]
    own = (name.partition(".")[2] for name in imported)
    return digest([" ".join(_tokens(tree)), sorted(resources)]), frozenset(n for n in own if n and _source(n).exists())


def code_digests(root: str, without: tuple[str, ...] = ()) -> dict[str, str]:
    """Of a module and all that it imports, but for the packages `without`, which a job will not reach."""
    digests: dict[str, str] = {}
    pending = [root]
    while pending:
        module = pending.pop()
        if module not in digests and module not in INCIDENTAL and module.partition(".")[0] not in without:
            digests[module], imports = _analyse(module, _source(module).read_bytes())
            pending += imports
    return digests


def stamp_code(modules: list[str]) -> dict[str, str]:
    """Digests of the modules' bytes: a quick way to see that nothing was edited."""
    return {module: file_digest(_source(module)) for module in modules}
