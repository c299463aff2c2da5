import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support.samples import REPOSITORY

from sparseloom.core.devices import visible_gpus
from sparseloom.core.errors import InputError
from sparseloom.pipeline.config.loading import expand, load_settings, template
from sparseloom.pipeline.config.settings import Settings
from sparseloom.pipeline.jobs.plan import Plan


@pytest.fixture
def here(fresh, monkeypatch):
    monkeypatch.chdir(fresh.folder)
    return fresh


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lista": {"stpes": 3}}, "lista.stpes is not a setting (did you mean steps?)"),
        ({"dictionary": {"sparsity": 5, "n_atoms": 4}}, "sparsity (5) exceeds n_atoms (4)"),
        ({"data": {"train": "nowhere"}}, "data.train: nowhere is neither a folder"),
        pytest.param(
            {"device": "cuda"}, "device is cuda, but", marks=pytest.mark.skipif(bool(visible_gpus()), reason="GPU")
        ),
    ],
)
def test_a_mistake_stops_snakemake_with_one_message(fresh, change, message):
    output = fresh.configure(**change).run("--jobs", "2", succeeds=False)
    (line,) = (line for line in output.splitlines() if not line.startswith("Using workflow specific profile"))
    assert message in line and not (fresh.folder / "results").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dictionary": {"local_sparsity": 3, "merge_sparsity": 2}}, r"local_sparsity \(3\) × merge_sparsity"),
        ({"dictionary": {"n_shards": 2001}}, r"n_shards \(2001\) exceeds n_patches"),
        ({"dictionary": {"n_shards": 50_000, "n_patches": 10**6}}, "n_shards .* exceeds the .* patches in data.train"),
        ({"lista": {"stride": 9}}, "stride .* exceeds filter_size"),
        ({"lista": {"train_steps": True}}, "lista.train_steps: must be a number"),
        ({"lista": {"pretrained": "colour"}}, "lista.pretrained"),
        ({"evaluate": {"sigmas": [0]}}, "evaluate.sigmas"),
        ({"evaluate": {"test": ["other"]}}, "evaluate.test names other"),
        ({"sweep": {"lista.step": [1, 2]}}, "did you mean lista.steps"),
        ({"sweep": {"seed": [1, "1"]}}, "same value twice"),
        ({"sweep": {"seed": list(range(99)), "lista.steps": list(range(1, 99))}}, "over the limit"),
        ({"preset": "fast"}, "no preset 'fast'"),
        ({"data": {"test": {"same": "train"}}}, "same picture as"),
    ],
)
def test_impossible_settings_are_named(here, change, message):
    here.configure(**change)
    with pytest.raises(InputError, match=message):
        Plan(load_settings())


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: None, "other has no images"),
        (lambda: Image.new("L", (40, 40), 9).save("other/a.png"), "every image in other is blank"),
        (lambda: np.save("other/a.npy", np.full((40, 40), np.nan)), r"a\.npy.*NaN"),
        (lambda: Path("other/a.png").write_text("no"), r"a\.png: its content is neither"),
        (lambda: tifffile.imwrite("other/a.tif", np.array(Image.open("test/d.png"), np.uint16)), "same picture as"),
    ],
)
def test_unusable_images_are_named_before_any_job(here, write, message):
    Path("other").mkdir()
    write()
    here.configure(data={"train": "other"})
    with pytest.raises(InputError, match=message):
        Plan(load_settings())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_like_a_clean_one(here, encoding):
    expected, text = load_settings(), Path("config.yaml").read_text()
    Path("config.yaml").write_text(f"# größer\n{text}", encoding, newline="\r\n")
    assert load_settings() == expected


def test_a_repeated_key_is_refused(here):
    Path("extra.yaml").write_text("lista:\n  steps: 1\n  steps: 2\n")
    assert "extra.yaml: line 3: the key 'steps' appears twice" in here.run("--configfile", "extra.yaml", succeeds=False)
    Path("extra.yaml").replace("config.yaml")
    with pytest.raises(InputError, match="appears twice"):
        load_settings()


def test_numbers_may_be_spelled_in_any_way(here):
    Path("config.yaml").write_text("lista: {learning_rate: 1e-3}\ndictionary: {n_patches: 1e5}\nevaluate: {sigmas: 25}")
    assert load_settings({"lista": {"train_steps": "3"}}) == Settings(lista={"learning_rate": 0.001, "train_steps": 3})


def test_the_shipped_config_lists_every_default(here):
    assert (REPOSITORY / "config.yaml").read_text() == template()
    for text in (template(), re.sub(r"^( *)# ([a-z_]+: )", r"\1\2", template(), flags=re.MULTILINE)):
        Path("config.yaml").write_text(text)
        assert load_settings() == Settings()


@pytest.mark.parametrize("preset", ["smoke", "paper", "gpu", "microscopy"])
def test_layers_apply_in_order(here, preset):
    Path("config.yaml").write_text(template().replace("  # steps: 10", "  steps: 7").replace("# seed: 0", "seed: 1"))
    settings = load_settings({"preset": preset, "seed": 2})
    assert (settings.seed, settings.lista.steps) == (
        2,
        7,
    ) and settings.lista.train_steps != Settings().lista.train_steps


def test_variants_share_their_common_stages(here):
    here.configure(sweep={"seed": [0, 1], "lista.steps": [2, 3, 4]})
    plan = Plan(load_settings())
    rules = [job.rule for job in plan.jobs.values()]
    assert [rules.count(rule) for rule in ("prepare_images", "merge", "train_lista")] == [1, 2, 6]
    assert len(expand(plan.settings)) == 6 and plan.variants[1].name == "lista.steps=2, seed=1"
