"""The process that publishes while the workflow runs. It finishes up when its input closes.

It reads one line of JSON. While finishing, it writes a dot for each answer from the store, and then `ok` and
the experiment's number, or what went wrong.
"""

import json
import select
import sys
from contextlib import suppress

from sparseloom.core.shutdown import skip_final_collection
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.locations import VARIANTS
from sparseloom.pipeline.tracking.contents import state_of
from sparseloom.pipeline.tracking.destination import Destination, describe
from sparseloom.pipeline.tracking.publisher import Publisher

POLL_SECONDS, RETRY_SECONDS = 2, 30


def _workflow_ended(wait: float = 0) -> bool:
    return bool(select.select([sys.stdin], [], [], wait)[0])


def _alive() -> None:
    if _workflow_ended():
        with suppress(BrokenPipeError):  # a killed workflow's runs should still be closed
            print(".", end="", flush=True)


def _follow(destination: Destination, variants: list[Variant]) -> str:
    publisher = Publisher(destination, _alive, revive=True)
    if publisher.is_new:
        publisher.publish_stored(but=tuple(variant.key for variant in variants))
    published: dict[str, list[int]] = {}
    while not _workflow_ended(POLL_SECONDS if published else 0):
        is_first = not published
        for variant in variants:
            if (state := state_of(variant)) != published.get(variant.key):
                publisher.publish(variant, running=True)
                published[variant.key] = state
        if is_first:
            publisher.save_view()
    for variant in variants:
        publisher.publish(variant)
    publisher.save_view()
    return publisher.experiment_id


def main() -> None:
    skip_final_collection()
    destination, keys = json.loads(sys.stdin.readline())
    variants = [Variant.read(VARIANTS / f"{key}.json") for key in keys]
    while True:
        last_try = _workflow_ended()
        try:
            print(f"\nok {_follow(Destination(*destination), variants)}")
            return
        except Exception as error:
            if last_try:
                print(f"\n{describe(error)}")
                return
        _workflow_ended(RETRY_SECONDS)


if __name__ == "__main__":
    main()
