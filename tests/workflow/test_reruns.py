import shutil

import pytest
from PIL import Image
from support.project import DICTIONARY_ONLY, rules_in
from support.samples import REPOSITORY, camera, cat

OUTPUTS = {"draw_figures": 1, "report": 1}
FROM_TRAINING = {"train_lista": 1, "evaluate": 1} | OUTPUTS
FROM_MERGE = FROM_TRAINING | {"merge": 1, "evaluate": 2}
FROM_SHARDS = FROM_MERGE | {"learn_shards": 2}
EVERYTHING = FROM_SHARDS | {"prepare_images": 1, "extract_patches": 1}


def test_a_run_ends_with_its_results_and_where_they_are(reference):
    output = (reference.folder / "output.txt").read_text()
    assert rules_in(output) == EVERYTHING
    assert all(text in output for text in ("tiny  sigma25    lista", "results/report.html", "sparseloom ui"))
    (named,) = (reference.folder / "results/by-name").iterdir()
    assert (named / "lista.safetensors").read_bytes() == reference.model("train_lista")
    assert {path.stem for path in (named / "figures").glob("*.png")} == {
        "atoms",
        "filters",
        "curves",
        "denoise-tiny-sigma25",
    }
    assert reference.record("prepare_images")["held_out"] == ["b.png"]


def test_a_setting_reruns_what_follows_and_changing_back_is_free(finished):
    before = finished.finished()
    assert "Nothing to be done" in finished.run()
    assert rules_in(finished.configure(lista={"steps": 3}).run()) == FROM_TRAINING
    assert rules_in(finished.configure(lista={"steps": 2}).run()) == {}
    assert before.items() < finished.finished().items()
    assert (finished.folder / "results/report.html").resolve().with_name(
        "record.json"
    ).stat().st_mtime_ns in before.values()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda folder: Image.fromarray(cat(65)).save(folder / "train/a.png"), EVERYTHING),
        (lambda folder: Image.fromarray(cat(65)).save(folder / "train/new.png"), EVERYTHING),
        (lambda folder: (folder / "train/c.png").unlink(), EVERYTHING),
        (lambda folder: Image.fromarray(camera(50)).save(folder / "test/d.png"), {"evaluate": 2} | OUTPUTS),
        (lambda folder: [(folder / "train" / name).touch() for name in ("a.png", ".DS_Store")], {}),
    ],
    ids=["edit", "add", "remove", "edit a test image", "touch"],
)
def test_images_rerun_what_depends_on_them(finished, change, expected):
    change(finished.folder)
    assert finished.pending() == expected


def test_code_reruns_what_depends_on_it(finished, tmp_path):
    for name in ("src", "workflow", "profiles", "envs"):
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    shutil.copy(REPOSITORY / "Snakefile", tmp_path)
    finished.environment["PYTHONPATH"] = str(tmp_path / "src")
    edits = [
        ("training/optimiser.py", '# a comment\n"""and a docstring"""', {}),
        ("training/optimiser.py", "EDITED = 1", FROM_TRAINING),
        ("pipeline/stages/merge.py", "EDITED = 1", FROM_MERGE),
        ("coding/omp/pursuit.cu", "#define EDITED", FROM_SHARDS),
        ("lista/engine.py", "EDITED = 1", {"evaluate": 1} | OUTPUTS),
    ]
    for name, addition, expected in edits:
        original = (path := tmp_path / "src/sparseloom" / name).read_text()
        path.write_text(f"{original}{addition}\n")
        assert finished.pending() == expected, name
        path.write_text(original)


def test_spelling_batching_and_device_rerun_nothing(finished):
    (finished.folder / "train").rename(finished.folder / "moved")
    finished.configure(device="auto", data={"train": "moved"}, dictionary={"shards_per_job": 1, "refine_as_jobs": True})
    assert finished.pending("--config", "lista={train_steps: 20, learning_rate: 3e-3, pretrained: null}") == {}


def test_the_dictionary_is_the_same_whatever_the_batching(reference, fresh):
    output = fresh.configure(**DICTIONARY_ONLY, dictionary={"shards_per_job": 3, "refine_as_jobs": True}).run()
    assert rules_in(output)["refine"] == 3 + 2  # the merge and two passes, of which the last is spread
    assert fresh.model("merge") == reference.model("merge")
    assert fresh.pending("--config", "seed=1", "dictionary={shards_per_job: 1}")["learn_shards"] == 4


def test_clean_layers_config_files_as_a_run_does(finished):
    (finished.folder / "more.yaml").write_text("lista: {steps: 3, train_steps: 7}\nevaluate: {sigmas: [15]}")
    flags = ["--configfile", "more.yaml", "--config", "lista={train_steps: 5}"]
    (first,) = finished.folder.glob("results/variants/*.json")
    finished.run(*flags, "--", "all")
    output = finished.call("clean", *flags, "--run", first.stem, "--delete")
    assert "(current)" in output and "0 unused" not in output and len(finished.runs()) == 2
    assert finished.pending(*flags) == {} and "train_lista" in finished.pending()
