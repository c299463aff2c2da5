"""Readable names for results, as links. A file or link that a user put in their place stays."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path

from sparseloom.pipeline.jobs.job import MODEL
from sparseloom.pipeline.jobs.ownership import KEY
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.locations import BY_NAME, RESULTS
from sparseloom.pipeline.names import file_name

REPORT_FILES = ("report.html", "scores.csv")
# A link's name: the role that it stands for, that role's stage, and its target within the stage's folder.
NAMED = {
    "dct.safetensors": ("model/dct", "build_dct", MODEL),
    "standard.safetensors": ("model/standard", "learn_standard", MODEL),
    "split_merge.safetensors": ("model/split_merge", "merge", MODEL),
    "lista.safetensors": ("model/lista", "train_lista", MODEL),
    "inpaint.safetensors": ("model/inpaint", "train_inpainting", MODEL),
    "figures": ("figures", "draw_figures", ""),
    "restored": ("restored", "restore", "images"),
}

_log = logging.getLogger(__name__)


def named_folder(variant: Variant) -> Path:
    return BY_NAME / file_name(variant.name)


def _links_of(variant: Variant) -> dict[Path, Path]:
    return {
        named_folder(variant) / name: Path(variant.stages[role], inner)
        for name, (role, _, inner) in NAMED.items()
        if role in variant.stages
    }


def _target(link: Path) -> Path:
    return Path(os.path.normpath(link.parent / link.readlink()))


def _is_ours(link: Path) -> bool:
    """Whether it leads, as we write it, to what its name stands for."""
    rule, inner = ("report", link.name) if link.name in REPORT_FILES else NAMED[link.name][1:]
    before, _, after = os.path.relpath(RESULTS / rule / "*" / inner, link.parent).partition("*")
    return link.is_symlink() and bool(re.fullmatch(re.escape(before) + KEY + re.escape(after), str(link.readlink())))


def _point(link: Path, target: Path | None) -> None:
    if _is_ours(link):
        link.unlink()
    if target is None:
        return
    if os.path.lexists(link):
        _log.warning("%s is not ours, so it stays as it is. This run's is %s", link, target)
    else:
        link.symlink_to(os.path.relpath(target, link.parent))


def link_results(variants: list[Variant], report: Path) -> None:
    for name in REPORT_FILES:
        _point(RESULTS / name, report / name)
    for variant in variants:
        folder, links = named_folder(variant), _links_of(variant)
        folder.mkdir(parents=True, exist_ok=True)
        for name in NAMED:
            _point(folder / name, links.get(folder / name))


def unlink_results(removed: list[Variant], remaining: list[Variant]) -> None:
    """Runs can share a name, so a link goes only if it leads to a result of a removed run alone."""
    needed = {pair for variant in remaining for pair in _links_of(variant).items()}
    for variant in removed:
        for link, target in _links_of(variant).items() - needed:
            if _is_ours(link) and _target(link) == target:
                link.unlink()
        with suppress(OSError):  # it holds something else
            named_folder(variant).rmdir()
    for link in (RESULTS / name for name in REPORT_FILES):
        if _is_ours(link) and not link.exists():
            link.unlink()
