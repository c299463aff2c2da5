"""Users' own code, named in the configuration as `file.py:name` or `package.module:name`."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module, metadata, util
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from sparseloom.core.blame import blaming, place
from sparseloom.core.errors import InputError
from sparseloom.pipeline.jobs.fingerprint import OWN_NAME, code_digests, digest, syntax_digest
from sparseloom.pipeline.jobs.imports import imports_in

LIBRARY_FOLDERS = {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}


def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), str(path))
    except SyntaxError as error:
        raise InputError(f"{place(path, error.lineno or 1)}: {error.msg}") from None


def _files_behind(name: str, root: Path) -> Iterator[tuple[str, Path]]:
    """The modules under `root` that run when this dotted name is imported."""
    parts = name.split(".")
    for count in range(1, len(parts) + 1):
        here = root.joinpath(*parts[:count])
        if (here / "__init__.py").is_file():
            yield ".".join(parts[:count]), here / "__init__.py"
        elif here.with_suffix(".py").is_file():
            yield ".".join(parts[:count]), here.with_suffix(".py")
            return


def _defines(tree: ast.Module, name: str) -> bool:
    names = {getattr(node, field, None) for node in ast.walk(tree) for field in ("name", "asname", "id")}
    return bool(names & {name, "*", "__getattr__"})


def _installed_digest(package: str, root: Path) -> str:
    """Of the installer's list of its files' hashes: a library is too large to read at every run."""
    records = (each.read_text("RECORD") or "" for each in metadata.distributions(path=[str(root)]))
    lines = (line for record in records for line in record.splitlines())
    return digest(sorted(line for line in lines if line.startswith((f"{package}/", f"{package}."))))


@dataclass(frozen=True)
class Source:
    """Where a reference leads. Nothing is run to find that out."""

    root: Path  # the folder that its imports start from
    module: str
    file: Path | None  # unless it is an installed library's

    @classmethod
    def of(cls, origin: str) -> "Source":
        if origin.endswith(".py"):
            if not (file := Path(origin).expanduser().absolute()).is_file():
                raise InputError(f"{origin}: no such file")
            if "." in file.stem:
                raise InputError(f"{origin}: Python cannot import a file with a second dot in its name")
            return cls(file.parent, file.stem, file)
        top = origin.partition(".")[0]
        local = any(_files_behind(origin, Path.cwd()))
        if not (spec := PathFinder.find_spec(top, [str(Path.cwd())]) if local else util.find_spec(top)):
            raise InputError(f"there is no module {origin}, here or installed; a file's name ends in .py")
        root = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).parent
        if str(root) in LIBRARY_FOLDERS or not root.is_absolute():
            return cls(root, origin, None)
        if not (file_of_module := dict(_files_behind(origin, root)).get(origin)):
            raise InputError(f"there is no module {origin} in {root}")
        return cls(root, origin, file_of_module)

    def imported(self) -> tuple[dict[str, Path], set[str]]:
        """The module and the local ones that it imports, by name; and the names that they use of sparseloom."""
        files: dict[str, Path] = {}
        pending = [*_files_behind(self.module, self.root), (self.module, self.file)] if self.file else []
        ours: set[str] = set()
        while pending:
            name, path = pending.pop()
            if name not in files:
                files[name] = path
                used = imports_in(_parse(path), ".".join(path.parent.relative_to(self.root).parts)).used
                ours |= {each for each in used if each.partition(".")[0] == OWN_NAME}
                pending += [found for each in used - ours for found in _files_behind(each, self.root)]
        return files, ours

    def digest(self) -> str:
        if self.file is None:
            return _installed_digest(self.module.partition(".")[0], self.root)
        files, ours = self.imported()
        own = {name: syntax_digest(_parse(path)) for name, path in files.items()}
        reached = {m: d for name in ours for m, d in code_digests(name.partition(".")[2]).items()}
        return digest([own, reached])


def freeze(setting: str, reference: str) -> dict[str, str]:
    """What a job's settings hold of a reference, which puts its code in the job's key."""
    origin, _, name = reference.rpartition(":")
    try:
        source = Source.of(origin)
        if source.file and not _defines(_parse(source.file), name):
            raise InputError(f"{origin} does not define {name}")
        return {"reference": reference, "digest": source.digest()}
    except InputError as error:
        raise InputError(f"{setting}: {error}") from None


def check_unchanged(settings: dict[str, Any]) -> None:
    """Of every frozen reference in these settings."""
    reference = settings.get("reference")
    if isinstance(reference, str) and Source.of(reference.rpartition(":")[0]).digest() != settings["digest"]:
        raise InputError(f"the code of {reference} changed after this run started: run again")
    for value in settings.values():
        if isinstance(value, dict):
            check_unchanged(value)


def _import(source: Source) -> Any:
    if source.file is None:
        return import_module(source.module)
    for name, path in source.imported()[0].items():
        if name in sys.modules and (other := getattr(sys.modules[name], "__file__", name)) != str(path):
            raise InputError(f"{path} and {other} would both be imported as {name}: rename yours")
    # Cached bytecode is matched by size and whole seconds, so it could hide an edit that the key has seen.
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(source.root))
    return import_module(source.module)


def load(frozen: dict[str, str]) -> Any:
    """Run the module, and return what the reference names. Call `check_unchanged` after its last use."""
    check_unchanged(frozen)
    origin, _, name = frozen["reference"].rpartition(":")
    source = Source.of(origin)
    with blaming(frozen["reference"]):
        found = getattr(_import(source), name)
    if not callable(found):
        raise InputError(f"{frozen['reference']} must be a function or a class, not {type(found).__name__}")
    return found


def build(frozen: dict[str, str]) -> Any:
    """A new instance of the user's torch module."""
    make = load(frozen)
    with blaming(make):
        module = make()
    if not hasattr(module, "state_dict"):
        raise InputError(f"lista.module: {frozen['reference']} must make a torch module, not {type(module).__name__}")
    return module
