"""How settings name users' own code, baselines and pairs of images."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from sparseloom.pipeline.config.section import Section, Text

# Columns of scores.csv, and so names that a metric cannot have.
TAKEN_MEASURES = (
    *("psnr", "ssim", "seconds", "input_psnr", "psnr_without_known", "residual_std", "residual_correlation"),
    *("hidden_psnr", "task", "test", "condition", "method", "image", "seed"),
)


def names_code(text: str) -> bool:
    return bool(re.fullmatch(r"(.+\.py|\w+(\.\w+)*):[^\W\d]\w*", text))


def code_or(*choices: str) -> AfterValidator:
    def check(text: str) -> str:
        if text not in choices and not names_code(text):
            raise ValueError(f"must be {', '.join([*choices, 'file.py:name'])} or package.module:name")
        return text

    return AfterValidator(check)


def named_apart_from(*taken: str) -> AfterValidator:
    """The names become parts of paths, columns and MLflow's metric names."""

    def check(entries: dict[str, str]) -> dict[str, str]:
        for name in entries:
            if not re.fullmatch(r"[A-Za-z][\w-]{0,39}", name, re.ASCII):
                raise ValueError(f"the name {name!r} must be a letter, then up to 39 letters, digits, _ or -")
            if name in taken:
                raise ValueError(f"the name {name} is taken: choose another")
        return entries

    return AfterValidator(check)


class Pairs(Section):
    """Noisy images and their clean ones, matched by relative path."""

    noisy: Text
    clean: Text

    def __fspath__(self) -> str:
        """Where one path must stand for a source, as in a run's name."""
        return self.noisy


def _images_or_pairs(value: Any) -> Any:
    """Said once here, where a union would give a message for each of its members."""
    parts = value.values() if isinstance(value, dict) and set(value) == {"noisy", "clean"} else [value]
    if not isinstance(value, Pairs) and not all(type(part) in (str, int, float) and part != "" for part in parts):
        raise ValueError("must be a folder, a file, a set's name, or {noisy: images, clean: images}")
    return value


Code = Annotated[Text, code_or()]
Images = Annotated[Text | Pairs, BeforeValidator(_images_or_pairs)]
