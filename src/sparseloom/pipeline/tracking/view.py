"""How runs look in MLflow's table: their names, and a saved view with the columns that tell them apart."""

import json
from collections import Counter
from typing import Any

from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.tracking.contents import LEADING_METHODS, SWEPT_TAG
from sparseloom.pipeline.tracking.destination import VIEW

VIEW_TAG = f"mlflow.sharedViewState.{VIEW}"
MOST_SETTINGS, MOST_SCORES = 6, 8
CHARACTER_PIXELS, MARGIN_PIXELS, WIDEST_PIXELS = 7, 45, 320


def run_name(variant: Variant) -> str:
    """MLflow shows about 25 characters. The key comes first, as two sweeps can have the same swept values."""
    short = {key: key.rpartition(".")[2] for key in variant.swept}
    uses = Counter(short.values())
    parts = [f"{short[key] if uses[short[key]] == 1 else key}={value}" for key, value in variant.swept.items()]
    return f"{variant.key[:6]} {' '.join(sorted(parts, key=lambda part: len(part.partition('=')[0]))) or variant.name}"


def _settings(runs: list[Any]) -> tuple[list[str], list[str]]:
    """The swept ones, and others that differ."""
    swept = list({key: 0 for run in runs for key in json.loads(run.data.tags.get(SWEPT_TAG, "[]"))})
    values = Counter(key for key, _ in {pair for run in runs for pair in run.data.params.items()})
    differing = sorted(key for key, count in values.items() if count > 1 and key not in swept)
    return swept, differing[: max(MOST_SETTINGS - len(swept), 0)]


def _scores(runs: list[Any]) -> list[str]:
    """Each test's, if they fit; and else, or while there are none yet, the means over tests."""
    names = list({name: 0 for run in runs for name in run.data.metrics})
    names.sort(key=lambda name: [f"/{method}/" not in f"{name}/" for method in LEADING_METHODS])
    main, ssim, means = (
        [name for name in names if name.startswith(start)] for start in (("psnr/", "hidden_psnr/"), "ssim/", "mean_")
    )
    if means and not 0 < len(main) <= MOST_SCORES:
        return means[:MOST_SCORES]
    return (main + ssim if len(main + ssim) <= MOST_SCORES else main)[:MOST_SCORES]


def saved_view(runs: list[Any]) -> str:
    """The value of `VIEW_TAG` for these runs, newest first, as MLflow's own "Save as new view" writes it."""
    (swept, differing), scores = _settings(runs), _scores(runs)
    # The leading score comes first, so that no number of settings pushes it off the screen.
    groups = (("metrics", scores[:1]), ("params", swept), ("metrics", scores[1:]), ("params", differing))
    labels = {f"{kind}.`{name}`": name for kind, names in groups for name in names}
    columns = {"attributes.`Run Name`": max((run.info.run_name for run in runs), key=len, default=""), **labels}
    state = {
        "selectedColumns": list(labels),
        "columnOrder": list(columns),
        "columnWidths": {
            column: min(MARGIN_PIXELS + CHARACTER_PIXELS * len(label), WIDEST_PIXELS)
            for column, label in columns.items()
        },
        "runsHiddenMode": "FIRST_20_RUNS",
    }
    created = max((run.info.start_time for run in runs), default=0)
    return json.dumps({"name": "Settings and scores", "createdAt": created, "state": json.dumps(state)})
