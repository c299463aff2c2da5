"""What a piece of Python imports, read from its syntax tree."""

import ast
from collections.abc import Iterator
from importlib.util import resolve_name
from typing import NamedTuple


class Imports(NamedTuple):
    """Full dotted names, which may go on past a module to what it holds. A last part `*` is all that it holds."""

    used: frozenset[str]
    lazy: dict[str, str]  # under `if TYPE_CHECKING`, by local name: what a package re-exports when it is asked for


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _absolute(name: str, package: str) -> str:
    try:
        return resolve_name(name, package)
    except ImportError:  # beyond the top package: Python will say so, with the line, if it is ever reached
        return name.lstrip(".")


def _bindings(node: ast.AST, package: str) -> Iterator[tuple[str, str, str]]:
    """For each name that a statement imports: the local name, what that stands for, and what is imported."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name
    elif isinstance(node, ast.ImportFrom):
        origin = _absolute("." * node.level + (node.module or ""), package)
        for alias in node.names:
            yield alias.asname or alias.name, f"{origin}.{alias.name}", f"{origin}.{alias.name}"


def imports_in(tree: ast.AST, package: str) -> Imports:
    """Statements anywhere, `import_module` of a literal, and attributes of imported modules.

    `package` is the one that relative imports start from, or empty.
    """
    nodes = list(ast.walk(tree))
    guards = (node for node in nodes if isinstance(node, ast.If) and _dotted(node.test).endswith("TYPE_CHECKING"))
    for_types = {inner for guard in guards for statement in guard.body for inner in ast.walk(statement)}
    used, lazy, bound = set(), {}, {}
    for node in nodes:
        for local, meaning, name in _bindings(node, package):
            if node in for_types:
                lazy[local] = name
            else:
                bound[local] = meaning
                used.add(name)
        if isinstance(node, ast.Call) and _dotted(node.func).endswith(("import_module", "__import__")):
            literals = (each.value for each in node.args[:1] if isinstance(each, ast.Constant))
            used |= {f"{_absolute(name, package)}.*" for name in literals if isinstance(name, str)}
    owners = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        first, dot, rest = _dotted(node).partition(".")
        if first in bound and node not in owners:  # a module that is passed around whole may be asked for anything
            used.add(f"{bound[first]}{dot}{rest}.*")
    return Imports(frozenset(used), lazy)
