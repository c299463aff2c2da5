import csv
import hashlib
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.samples import SHARED_DATA, needs_shared_data

from sparseloom.errors import InputError
from sparseloom.pipeline import datasets


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server with a two-file `set12`. Yields their folder and the requests made."""
    upstream, requests = tmp_path / "server" / datasets.ORIGINS["set12"], []
    upstream.mkdir(parents=True)
    for name in "ab":
        (upstream / f"{name}.png").write_text(name)
    rows = (f"set12,own-{name}.png,{name}.png,{hashlib.sha256(name.encode()).hexdigest()}\n" for name in "ab")
    (tmp_path / "registry.csv").write_text("".join(rows))

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "server")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(datasets, "REGISTRY", tmp_path / "registry.csv")
        monkeypatch.setenv("SPARSELOOM_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SPARSELOOM_DATA", str(tmp_path / "cache"))
        yield upstream, requests
        server.shutdown()


def test_a_set_is_downloaded_once_and_mended_if_damaged(mirror):
    paths = datasets.fetch("set12")
    assert datasets.fetch("set12") == paths and len(mirror[1]) == 2
    paths["own-b.png"].write_text("damaged")
    assert [path.read_text() for path in datasets.fetch("set12").values()] == ["a", "b"] and len(mirror[1]) == 3


def test_a_wrong_download_is_refused_and_the_cache_can_be_filled_by_hand(mirror, tmp_path):
    (mirror[0] / "b.png").write_text("tampered")
    with pytest.raises(InputError, match=r"checksum is wrong.*cache/set12/own-b\.png"):
        datasets.fetch("set12")
    assert [path.name for path in (tmp_path / "cache/set12").iterdir()] == ["own-a.png"]
    (tmp_path / "cache/set12/own-b.png").write_text("b")
    mirror[1].clear()
    assert len(datasets.fetch("set12")) == 2 and not mirror[1]


@needs_shared_data
def test_the_registry_matches_the_public_files():
    folders = {path.name.lower(): path for path in SHARED_DATA.iterdir()}
    with datasets.REGISTRY.open() as file:
        rows = list(csv.DictReader(file))
    assert Counter(row["set"] for row in rows) == {
        name: len(list(folders[name].iterdir())) for name in datasets.ORIGINS
    }
    for row in rows:
        assert hashlib.sha256((folders[row["set"]] / row["name"]).read_bytes()).hexdigest() == row["sha256"]
