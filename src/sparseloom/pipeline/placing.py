"""Plan a run with each library's jobs on the device that will really run them, since threads and batches follow."""

from functools import partial

from sparseloom import backend
from sparseloom.backend import LIBRARIES
from sparseloom.pipeline.job_set import Placement
from sparseloom.pipeline.plan import Plan
from sparseloom.pipeline.settings import Settings
from sparseloom.threads import parallel_map


def for_cluster(settings: Settings) -> Plan:
    """The submit host need have no card: each job tests the one that it is given."""
    return Plan(settings, Placement(on_gpu={library: [] for library in LIBRARIES if settings.device == "cuda"}))


def for_cpu(settings: Settings) -> Plan:
    if settings.device == "cuda":
        backend.choose_device(settings.device)  # stops, and names the cause
    return Plan(settings, Placement(on_cpu=frozenset(LIBRARIES)))


def for_other_environment(settings: Settings) -> Plan:
    """Jobs have libraries of their own, which only they can test."""
    labels = [card.label for card in backend.visible_gpus()]
    return Plan(settings, Placement(on_gpu=dict.fromkeys(LIBRARIES, labels)))


def _sound_cards(requested: str, library: str, test: bool) -> list[str]:
    cards = backend.visible_gpus()
    if test:
        causes = parallel_map(partial(backend.obstacle, library), cards)
    else:
        causes = [backend.missing_library(library)] * len(cards)
    if all(causes):
        backend.give_up_gpu(requested, library, "; ".join(dict.fromkeys(filter(None, causes))))
        return []
    for card, cause in zip(cards, causes):
        if cause:
            backend.warn_once(f"Leaving out card {card.label}, since {cause}")
    if library == "torch" and (missing := backend.missing_for_triton()):
        backend.warn_once(backend.SLOWER_EXECUTOR.format(missing))
    return [card.label for card, cause in zip(cards, causes) if not cause]


def _placement(cards: dict[str, list[str]]) -> Placement:
    on_gpu = {library: labels for library, labels in cards.items() if labels}
    return Placement(frozenset(cards.keys() - on_gpu.keys()), on_gpu, tuple(sorted(backend.warned)))


def for_this_machine(settings: Settings, starts_jobs: bool, forced: bool) -> Plan:
    """Tests take seconds, so only the libraries of jobs that will start get one. No key depends on the outcome."""
    labels = [card.label for card in backend.visible_gpus()]
    cards = {library: [] if backend.missing_library(library) else labels for library in LIBRARIES}
    plan = Plan(settings, hoped := _placement(cards))
    cards |= {library: _sound_cards(settings.device, library, starts_jobs) for library in plan.libraries(forced)}
    return plan if _placement(cards) == hoped else Plan(settings, _placement(cards), plan.inventory)
