"""The manual's snippets are run, and its links followed."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import tifffile
from PIL import Image
from support.project import Project
from support.samples import REPOSITORY, camera, cat, noisy

from sparseloom import cli
from sparseloom.pipeline.config.loading import expand, load_settings

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def snippets(language, pages=PAGES):
    return [text for page in pages for text in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def parsed_strictly(arguments):
    """Only `run` may leave flags over, and Snakemake must know them."""
    if arguments[0] != "run":
        return cli._parser().parse_args(arguments)
    from snakemake.cli import get_argument_parser

    ours, others = cli._parser().parse_known_args(arguments)
    get_argument_parser().parse_args(others)
    return ours


@pytest.mark.parametrize("line", ["ui --prot 1", "publish --all", "run --sdm konda", "run --no-such-flag"])
def test_a_wrong_flag_in_the_manual_would_be_noticed(line):
    with pytest.raises(SystemExit):
        parsed_strictly(line.split())


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets("python", [page])], ids=lambda page: page.name)
def test_python_snippets_run(page):
    names = {}
    exec("\n".join(snippets("python", [page])), names)
    assert "sparseloom" in names


@pytest.mark.parametrize("text", snippets("yaml"))
def test_configurations_are_valid(text):
    Path("config.yaml").write_text(text)
    assert expand(load_settings())


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("workflow/recipes/*.yaml")), ids=lambda path: path.name)
def test_the_shipped_models_recipes_are_valid(path):
    shutil.copy(path, "config.yaml")
    assert load_settings().data.train in ("train400", "cbsd432")


@pytest.mark.parametrize("line", sorted(set(re.findall(r"^sparseloom (.*)", "".join(snippets("sh")), re.MULTILINE))))
def test_commands_run(line, tmp_path):
    """Workflows are planned, not run, and the commands that have slow tests of their own are only parsed."""
    arguments = shlex.split(line, comments=True)
    Path("images").mkdir()
    tifffile.imwrite("images/cells.tif", noisy(camera(48)))
    Image.fromarray(cat(48)[..., 0] > 60).save("mask.png")
    if arguments[0] in ("ui", "publish", "export") or "conda" in arguments:
        assert parsed_strictly(arguments).command == arguments[0]
    elif arguments[0] == "run":
        assert "train_lista" in Project(tmp_path).pending(*arguments[1:])
    else:
        assert cli.main(arguments) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            ]
