"""Draw distinct random patches, and deal them into shards of one size."""

import numpy as np

from sparseloom.arrays.patches import patches_at, remove_means
from sparseloom.core.errors import InputError
from sparseloom.core.files import writing
from sparseloom.core.progress import Progress
from sparseloom.dictionary.bound import noise_bound
from sparseloom.pipeline.jobs.job import Job
from sparseloom.pipeline.jobs.records import Record, read_record
from sparseloom.pipeline.locations import shard_path
from sparseloom.training.store import Store

GROUP_BYTES = 2**27


def _distinct(population: int, count: int, random: np.random.Generator) -> np.ndarray:
    """In random order. NumPy's `choice` may build the whole population."""
    if population <= 4 * count:
        return random.permutation(population)[:count]
    chosen = np.empty(0, np.int64)
    while len(chosen) < count:
        chosen = np.sort(np.concatenate([chosen, random.integers(population, size=count - len(chosen))]))
        chosen = chosen[np.append(True, chosen[1:] != chosen[:-1])]
    return random.permutation(chosen)


def _gather(store: Store, size: int, depth: int, counts: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Centred patches, through `depth` pictures in a row. Noisy ones are scaled to noise of unit variance."""
    starts, order = np.append(0, counts.cumsum()), np.argsort(places)
    patches = np.empty((len(places), size * size * depth * store.channels), np.float32)
    for index, rows in enumerate(np.split(order, np.searchsorted(places[order], starts[1:-1]))):
        if len(rows):
            own = places[rows] - starts[index]
            own = store.places(index, size)[own] if store.entries[index].holes else own
            planes = [patches_at(store.pixels(index + n), size, own) for n in range(depth)]
            found = np.stack([each.reshape(len(own), -1, store.channels) for each in planes], 2).reshape(len(own), -1)
            patches[rows] = found / (store.entries[index].sigma or 1)
    remove_means(patches, store.channels)
    return patches


def run(job: Job) -> Record:
    store, size, count = Store(job.input("images")), job.settings["patch_size"], job.settings["n_shards"]
    counts, depth = store.placements(size), job.settings["patch_depth"]
    for end in np.cumsum(read_record(job.input("images"))["sequences"]) if depth > 1 else ():
        counts[end - depth + 1 : end] = 0  # a block from here would reach into the next sequence
    population = int(counts.sum())
    shard_size, length = min(job.settings["n_patches"], population) // count, size * size * depth * store.channels
    if not shard_size:
        raise InputError(f"dictionary.n_shards ({count}) exceeds the {population} patches left after validation")
    places = _distinct(population, count * shard_size, np.random.default_rng(job.settings["seed"])).reshape(count, -1)
    step, progress = max(GROUP_BYTES // (4 * length * shard_size), 1), Progress(job.rule, count)
    energy = 0.0
    for first in range(0, count, step):
        patches = _gather(store, size, depth, counts, places[first : first + step].ravel())
        for number, shard in enumerate(patches.reshape(-1, shard_size, length), first):
            with writing(shard_path(job.folder, number)) as file:
                np.save(file, shard)
            energy += float(np.einsum("ij,ij->", shard, shard, dtype=np.float64))
            progress.update(number + 1)
    facts = {"count": count, "size": shard_size, "patch_size": size, "channels": store.channels, "energy": energy}
    facts |= {"depth": depth, "noise_bound": noise_bound(length, 1.0) if store.noisy else 0.0}
    return {"shards": facts, "metrics": {"count": count * shard_size}}
