"""Which finished jobs must run again: those that are forced or have lost a file, and those that follow them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from sparseloom.pipeline.jobs import restarting
from sparseloom.pipeline.jobs.job import RECORD, Job
from sparseloom.pipeline.jobs.stamps import SUFFIX, faults_of

# Making these again changes nothing that was made from them, and must not cost a training.
CACHES = ("prepare_images", "extract_patches", "learn_shards")


def records_of(job: Job) -> list[Path]:
    """What exists once the stage is done."""
    if job.rule == "learn_shards":
        return [job.folder / f"shards-{batch}.json" for batch in job.execution["batches"]]
    return [job.folder / RECORD]


def _records_in(folder: Path) -> list[Path]:
    """With those of its parts, however they were cut."""
    parts = (folder / f"{listing.stem[1:]}.json" for listing in folder.glob(f".*{SUFFIX}"))
    return [folder / RECORD, *parts]


class Audit:
    def __init__(self, jobs: Mapping[str, Job], remember: bool = False) -> None:
        self._inputs = {job.folder: [Path(each) for each in job.inputs.values()] for job in jobs.values()}
        planned = [record for job in jobs.values() for record in records_of(job)]
        finished = {record for record in planned if record.exists()}
        self.faults = {record: faults for record in sorted(finished) if (faults := faults_of(record, remember))}
        lacking = {record.parent for record in planned if record in self.faults or record not in finished}
        roots = (folder for folder in lacking if folder.parent.name not in CACHES)
        # The records that do not count, whether or not they exist.
        self.void = {folder / RECORD for folder in restarting.with_followers(roots, self._inputs)} | set(self.faults)
        self.void |= self.voided_by(filter(restarting.is_marked, self._inputs))

    def voided_by(self, forced: Iterable[Path]) -> set[Path]:
        return {record for folder in restarting.with_followers(forced, self._inputs) for record in _records_in(folder)}

    def holds(self, record: Path) -> bool:
        return record not in self.void and record.exists()

    def complaints(self) -> list[str]:
        return [
            f"{first} is {'damaged' if first.exists() else 'missing'}"
            + (f", like {len(others)} more of its job's files" if others else "")
            + ", so it will be made again"
            for first, *others in self.faults.values()
        ]

    def discard(self, forced: Iterable[Path]) -> None:
        """Records go first, so that a kill leaves no result that passes for sound."""
        for record in self.void | self.voided_by(forced):
            record.unlink(missing_ok=True)
        for path in (path for faults in self.faults.values() for path in faults if path.exists()):
            if path.parts[1] in CACHES or path.suffix == SUFFIX:
                path.unlink()
            else:  # the change may be a user's work
                path.replace(path.with_name(f"{path.name}.damaged"))
