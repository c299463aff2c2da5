"""Plan a run with each library's jobs on the device that will really run them, since threads and batches follow."""

from functools import partial

from sparseloom.core import devices
from sparseloom.core.devices import LIBRARIES
from sparseloom.core.threads import parallel_map
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.jobs.job_set import Placement
from sparseloom.pipeline.jobs.plan import Plan


def for_cluster(settings: Settings) -> Plan:
    """The submit host need have no card: each job tests the one that it is given."""
    return Plan(settings, Placement(on_gpu={library: [] for library in LIBRARIES if settings.device == "cuda"}))


def for_cpu(settings: Settings) -> Plan:
    if settings.device == "cuda":
        devices.choose_device(settings.device)  # stops, and names the cause
    return Plan(settings, Placement(on_cpu=frozenset(LIBRARIES)))


def for_other_environment(settings: Settings) -> Plan:
    """Jobs have libraries of their own, which only they can test."""
    labels = [card.label for card in devices.visible_gpus()]
    return Plan(settings, Placement(on_gpu=dict.fromkeys(LIBRARIES, labels)))


def _sound_cards(requested: str, library: str, test: bool) -> list[str]:
    cards = devices.visible_gpus()
    if test:
        causes = parallel_map(partial(devices.obstacle, library), cards)
    else:
        causes = [devices.missing_library(library)] * len(cards)
    if all(causes):
        devices.give_up_gpu(requested, library, "; ".join(dict.fromkeys(filter(None, causes))))
        return []
    for card, cause in zip(cards, causes):
        if cause:
            devices.warn_once(f"Leaving out card {card.label}, since {cause}")
    if library == "torch" and (missing := devices.missing_for_triton()):
        devices.warn_once(devices.SLOWER_EXECUTOR.format(missing))
    return [card.label for card, cause in zip(cards, causes) if not cause]


def _placement(cards: dict[str, list[str]]) -> Placement:
    on_gpu = {library: labels for library, labels in cards.items() if labels}
    return Placement(frozenset(cards.keys() - on_gpu.keys()), on_gpu, tuple(sorted(devices.warned)))


def for_this_machine(settings: Settings, starts_jobs: bool, forced: bool) -> Plan:
    """Tests take seconds, so only the libraries of jobs that will start get one. No key depends on the outcome."""
    labels = [card.label for card in devices.visible_gpus()]
    cards = {library: [] if devices.missing_library(library) else labels for library in LIBRARIES}
    plan = Plan(settings, hoped := _placement(cards))
    cards |= {library: _sound_cards(settings.device, library, starts_jobs) for library in plan.libraries(forced)}
    return plan if _placement(cards) == hoped else Plan(settings, _placement(cards), plan.inventory)
