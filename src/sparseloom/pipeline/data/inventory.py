"""What is in the input files. Each is opened once, before any job, and remembered until it changes."""

import hashlib
import logging
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparseloom.core.errors import InputError
from sparseloom.core.files import file_digest, read_json, write_json
from sparseloom.core.threads import parallel_map
from sparseloom.io.discovery import survey, why_unreadable
from sparseloom.io.images import check_pixels, naming, read_stacks
from sparseloom.io.masks import read_flat_masks
from sparseloom.io.modelfile import model_path, read_model
from sparseloom.io.stack import Stack
from sparseloom.pipeline.data import datasets
from sparseloom.pipeline.jobs import own_code
from sparseloom.pipeline.jobs.job import InputFile
from sparseloom.pipeline.locations import RESULTS

CACHE = RESULTS / ".inventory.json"

_log = logging.getLogger(__name__)


class Content(NamedTuple):
    picture: str  # digest of the pixels, whatever the file format
    shapes: list[list[int]]  # (how many, height, width, channels)
    blank: bool
    finite: bool = True


def _inspect(path: Path, axes: str | None) -> Content:
    pixels, blank, finite, shapes = hashlib.sha256(), True, True, {}  # type: ignore[var-annotated]
    with naming(path):
        for plane in (plane for stack in read_stacks(path, axes) for plane in stack):
            check_pixels(plane, False)
            shapes[plane.shape] = shapes.get(plane.shape, 0) + 1
            blank, finite = blank and bool((plane == plane[:1, :1]).all()), finite and bool(np.isfinite(plane).all())
            grey = (plane == plane[..., :1]).all()
            pixels.update((plane[..., :1] if grey else plane).astype("<f4", order="C").data)
    return Content(pixels.hexdigest(), [[count, *shape] for shape, count in shapes.items()], blank, finite)


def _sequences(path: Path, axes: str | None) -> list[list[int]]:
    from sparseloom.noise.series import SEQUENCES  # late, as it loads the kernels' compiler

    def longest(stack: Stack) -> int:
        return max((length for letter, length in zip(stack.axes, stack.shape) if letter in SEQUENCES), default=1)

    with naming(path):
        return [[len(stack), longest(stack), *stack.plane_shape[:2]] for stack in read_stacks(path, axes)]


class Inventory:
    def __init__(self) -> None:
        self._known: dict[str, Any] = read_json(CACHE) if CACHE.exists() else {}
        self._used: dict[str, Any] = {}
        self._sets: dict[str, list[InputFile]] = {}
        self._code: dict[str, dict[str, str]] = {}
        self.unreadable: dict[str, list[str]] = {}  # of each folder, as `survey` words them

    def _remembered(self, label: str, compute: Any) -> Any:
        if label not in self._used:
            self._used[label] = self._known[label] if label in self._known else compute()
        return self._used[label]

    def file(self, name: str, path: Path) -> InputFile:
        try:
            status = path.stat()
            label = f"{path.absolute()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            return InputFile(name, str(path.absolute()), self._remembered(label, lambda: file_digest(path)))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error

    def files(self, key: str, source: str) -> list[InputFile]:
        """Of a set's name, a file or a folder, which the setting `key` gives."""
        if source not in self._sets:
            path = Path(source).expanduser()
            if source in datasets.NAMES and not path.exists():
                paths = datasets.fetch(source)
            elif path.exists() and not path.is_dir():
                if cause := why_unreadable(path):
                    raise InputError(f"{key}: {source}: {cause}")
                paths = {path.name: path}
            elif not path.is_dir():
                sets = sorted({*datasets.NAMES, *datasets.PAIRED} - {source})
                raise InputError(f"{key}: {source} is neither a folder nor one of {', '.join(sets)}")
            elif RESULTS.resolve().is_relative_to(path.resolve()):
                raise InputError(
                    f"{key}: {source} holds this run's own results; put the images in a folder of their own"
                )
            else:
                names, self.unreadable[source], _ = survey(path)
                for cause in self.unreadable[source]:
                    _log.warning("%s: leaving out %s", key, cause)
                paths = {name.as_posix(): path / name for name in names}
            self._sets[source] = parallel_map(lambda pair: self.file(*pair), sorted(paths.items()))
        return self._sets[source]

    def masks(self, key: str, source: str, marks: str | None) -> list[InputFile]:
        """As `files`, each checked as a mask."""

        def missing_any(file: InputFile) -> bool:
            return not all(mask.all() for mask in read_flat_masks(Path(file.path), marks))

        files = self.files(key, source)
        useful = [self._remembered(f"{file.digest} mask {marks}", partial(missing_any, file)) for file in files]
        if not any(useful):
            raise InputError(f"{key}: no mask in {source} marks a pixel as missing")
        return files

    def model(self, key: str, source: str) -> tuple[InputFile, dict[str, Any]]:
        """The file of a shipped model's name or of a path, and its description."""
        try:
            if not (path := model_path(source).expanduser()).is_file():
                raise InputError(f"{source}: no such model file")
            file = self.file("model", path)
            return file, self._remembered(f"{file.digest} model", lambda: read_model(path)[1])
        except InputError as error:
            raise InputError(f"{key}: {error}") from None

    def code(self, key: str, reference: str) -> dict[str, str]:
        """A user's function or class, frozen. It is read once a run, and never remembered."""
        if reference not in self._code:
            self._code[reference] = own_code.freeze(key, reference)
        return self._code[reference]

    def contents(self, files: list[InputFile], axes: str | None) -> list[Content]:
        def content(file: InputFile) -> Content:
            return Content(*self._remembered(f"{file.digest} {axes}", lambda: list(_inspect(Path(file.path), axes))))

        new = any(f"{file.digest} {axes}" not in self._used for file in files)
        return parallel_map(content, files) if new else list(map(content, files))

    def sequences(self, file: InputFile, axes: str | None) -> list[list[int]]:
        """For each stack: its planes, the most of them along one of Z, T and pages, its height and its width."""
        return self._remembered(f"{file.digest} {axes} sequences", lambda: _sequences(Path(file.path), axes))

    def save(self) -> None:
        if self._used != self._known:
            write_json(CACHE, self._used)
