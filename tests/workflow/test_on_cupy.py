"""The real workflow on CuPy: on the card, or without one on the emulator."""

import csv
import json

import pytest
from support.project import Project

ON_THE_CARD = ["learn_shards", "merge", "learn_standard", "evaluate"]
# Many shards for few atoms. In a thinner merge, rounding settles a tie, and moves a small picture's score by 0.1 dB.
SETTINGS = {
    "dictionary": {
        "n_patches": 4800,
        "n_shards": 12,
        "local_passes": 3,
        "merge_passes": 3,
        "standard_passes": 4,
    },
    "evaluate": {"methods": ["standard", "split_merge"]},
    "inpaint": {"methods": ["split_merge"]},
}


def scores(project):
    with (project.folder / "results/scores.csv").open(encoding="utf-8-sig") as file:
        return {(row["task"], row["method"]): row for row in csv.DictReader(file)}


def records(project, rule):
    """Shards are learned in the stage's parts, and its own record only adds them up."""
    pattern = "shards-*.json" if rule == "learn_shards" else "record.json"
    return [json.loads(path.read_text()) for path in project.folder.glob(f"results/{rule}/*/{pattern}")]


@pytest.mark.cupy
def test_photographs_score_as_on_the_cpu(tmp_path):
    cpu, card = (Project.create(tmp_path / device, device=device, **SETTINGS) for device in ("cpu", "cuda"))
    cpu.run()
    card.run()
    for rule in ON_THE_CARD:
        assert {record["device"] for record in records(cpu, rule)} == {"cpu"}
        assert {record["device"] for record in records(card, rule)} == {"cuda"}
        assert all("cupy" in each["libraries"] and "torch" not in each["libraries"] for each in records(card, rule))
    ours, expected = scores(card), scores(cpu)
    assert set(ours) == {("denoise", "standard"), ("denoise", "split_merge"), ("inpaint", "split_merge")}
    for key, row in ours.items():
        assert float(row["psnr"]) == pytest.approx(float(expected[key]["psnr"]), abs=0.02), key
        assert float(row["psnr"]) > float(row["input_psnr"]) + 4
