import pytest

from sparseloom.pipeline.jobs import fingerprint

PACKAGE = {
    "__init__.py": "if TYPE_CHECKING:\n    from sparseloom.inner.tool import work\n    from .other import idle",
    "inner/__init__.py": "",
    "inner/tool.py": "def work(): ...",
    "eager/__init__.py": "from ..inner.tool import work as job",
    "other.py": "def idle(): ...",
}


@pytest.mark.parametrize(
    "source",
    [
        "from sparseloom.inner.tool import work",
        "from sparseloom.inner import tool",
        "import sparseloom.inner.tool",
        "import os, sparseloom.inner.tool as tool",
        "from . import tool",
        "from .tool import *",
        "from ..inner.tool import work",
        "from sparseloom import work",
        "from sparseloom.eager import job",
        "import sparseloom.eager",
        "import sparseloom as loom\nloom.work()",
        "def later():\n    from .. import work",
        "import importlib\nimportlib.import_module('sparseloom.inner.tool')",
        "import_module('.tool', __package__)",
    ],
)
def test_every_form_of_import_is_in_the_key_and_nothing_else(tmp_path, monkeypatch, source):
    monkeypatch.setattr(fingerprint, "PACKAGE", tmp_path)
    for name, text in (PACKAGE | {"inner/stage.py": source}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for name, counts in (("other.py", False), ("inner/tool.py", True), ("inner/__init__.py", True)):
        before = fingerprint.code_digests("inner.stage")
        (tmp_path / name).write_text(f"{PACKAGE[name]}\nEDITED = 1")
        assert (fingerprint.code_digests("inner.stage") != before) == counts, name


def test_the_public_names_lead_to_their_modules():
    import sparseloom

    for name in sparseloom.__all__:
        home = getattr(sparseloom, name).__module__.removeprefix("sparseloom.")
        assert home in fingerprint.modules_behind(f"sparseloom.{name}")
