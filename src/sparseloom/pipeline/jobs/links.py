"""Readable names for results, as links. A file or link that a user put in their place stays."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sparseloom.pipeline.jobs.job import MODEL, RECORD
from sparseloom.pipeline.jobs.ownership import KEY
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.locations import BY_NAME, RESULTS
from sparseloom.pipeline.names import file_name

REPORT_FILES = ("report.html", "scores.csv", "summary.csv", "summary.tex", "plots")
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


def remove_if_ours(link: Path) -> bool:
    if ours := link.name in (*REPORT_FILES, *NAMED) and _is_ours(link):
        link.unlink()
    return ours


class Links:
    """A run's links and their targets. The rules make only those whose place is free, or holds a link of ours."""

    def __init__(self, variants: Sequence[Variant] = (), report: Path | None = None) -> None:
        self._folders = [named_folder(variant) for variant in variants]
        wanted = {RESULTS / name: report / name for name in REPORT_FILES} if report else {}
        wanted |= {link: target for variant in variants for link, target in _links_of(variant).items()}
        self.taken = {link: target for link, target in wanted.items() if os.path.lexists(link) and not _is_ours(link)}
        self.targets = {link: target for link, target in wanted.items() if link not in self.taken}

    def record(self, link: Path) -> Path:
        """Of the job whose result it names."""
        return Path(*self.targets[link].parts[:3], RECORD)

    def outdated(self) -> list[Path]:
        """Those that are missing, or lead to another run's result."""
        return [link for link, target in self.targets.items() if not link.is_symlink() or _target(link) != target]

    def remove_dangling(self) -> None:
        """Snakemake stops at a link that leads nowhere."""
        for link in self.targets:
            if not link.exists():
                remove_if_ours(link)

    def freshen(self) -> None:
        """Snakemake dates a link by its target, so a user's rule would miss a change back to an older result."""
        for link in self.outdated():
            with suppress(FileNotFoundError):
                os.utime(self.targets[link])

    def remove_others(self) -> None:
        """Those that an earlier run of the same name left, to results that this one does not have."""
        for link in (folder / name for folder in self._folders for name in NAMED):
            if link not in self.targets:
                remove_if_ours(link)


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
