from pathlib import Path

import pytest
import yaml

from sparseloom.cli import main
from sparseloom.core.errors import InputError
from sparseloom.pipeline.config.loading import load_settings


def nested(template):
    """Twelve levels, each of which uses the one before nine times."""
    levels = (template.format(*[f"*a{level - 1}"] * 9) for level in range(1, 13))
    return "{a0: &a0 {x: 1}, " + ", ".join(f"a{n}: &a{n} {text}" for n, text in enumerate(levels, 1)) + "}"


NINE = ", ".join(["{}"] * 9)
EXCESSIVE = {
    "lists": nested(f"[{NINE}]"),
    "mappings": nested("{{" + ", ".join(f"k{n}: {{}}" for n in range(9)) + "}}"),
    "merges": nested("{{<<: [" + NINE + "]}}"),
    "text": f"{{a: &a {'x' * 10_000}, b: [{'*a, ' * 1000}]}}",
    "loop": "&a {a: *a}",
    "deep": "[" * 600 + "]" * 600,
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.execv", lambda *_: pytest.fail("it reached Snakemake"))


@pytest.mark.parametrize("kind", EXCESSIVE)
def test_excessive_yaml_is_refused_wherever_it_is_given(kind, capsys):
    Path("more.yaml").write_text(f"sweep: {EXCESSIVE[kind]}")
    for command in ("run", "clean"):
        assert main([command, "--configfile", "more.yaml"]) == 1
        assert main([command, "--config", f"sweep={EXCESSIVE[kind]}"]) == 1
        in_file, in_flag = capsys.readouterr().err.splitlines()
        assert in_file.startswith("error: more.yaml: ") and in_flag.startswith("error: --config sweep: ")
        assert "alias" in in_file and "alias" in in_flag
    Path("more.yaml").rename("config.yaml")
    with pytest.raises(InputError, match=r"config\.yaml: .*alias"):
        load_settings()


def test_aliases_that_snakemake_has_read_are_refused_too():
    with pytest.raises(InputError, match=r"--config: .*alias"):
        load_settings({"sweep": {"seed": [yaml.safe_load(nested(f"[{NINE}]"))]}})


def test_ordinary_aliases_work():
    Path("config.yaml").write_text("lista: &both {train_steps: 7}\ninpaint: {<<: *both, missing: 0.25}")
    settings = load_settings()
    assert (settings.lista.train_steps, settings.inpaint.train_steps, settings.inpaint.missing) == (7, 7, 0.25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dictionary: {sparsity: 9999999967}", r"sparsity \(9999999967\) exceeds n_atoms"),
        ("tracking: {experiment: 2025-13-01}", r"config\.yaml: month must be"),
    ],
)
def test_an_impossible_value_is_named(text, message):
    Path("config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings()
