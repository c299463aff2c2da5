import csv
import hashlib
import os
import threading
import time
from collections import Counter
from email.utils import formatdate
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from support.samples import SHARED_DATA, needs_shared_data

from sparseloom.core.errors import InputError
from sparseloom.pipeline.data import datasets


@pytest.fixture
def refusals():
    """The (status, Retry-After) of the server's next answers."""
    return []


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(datasets, "time", SimpleNamespace(sleep=(seconds := []).append))
    return seconds


@pytest.fixture
def mirror(tmp_path, monkeypatch, refusals):
    """A local server with a two-file `set12`. Yields their folder and the requests made."""
    upstream, requests = tmp_path / "server" / datasets.ORIGINS["set12"], []
    upstream.mkdir(parents=True)
    for name in "ab":
        (upstream / f"{name}.png").write_text(name)
    rows = (f"set12,own-{name}.png,{name}.png,{hashlib.sha256(name.encode()).hexdigest()}\n" for name in "ab")
    (tmp_path / "registry.csv").write_text("".join(rows))

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not refusals:
                return super().do_GET()
            status, retry_after = refusals.pop(0)
            self.send_response(status)
            if retry_after:
                self.send_header("Retry-After", retry_after)
            self.end_headers()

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


def test_a_busy_server_is_asked_again_when_it_says(mirror, refusals, waits):
    refusals += [(503, None), (429, "7"), (500, "soon"), (429, formatdate(time.time() + 200, usegmt=True))]
    assert [path.read_text() for path in datasets.fetch("set12").values()] == ["a", "b"]
    assert waits == [1, 7, 4, pytest.approx(150, abs=50)]


@pytest.mark.parametrize(
    ("answer", "requests", "cause"),
    [((502, None), 6, "HTTP 502"), ((404, "1"), 1, "HTTP 404"), ((429, "3600"), 1, "HTTP 429: try again in 3600 s")],
)
def test_a_lasting_refusal_is_named_and_leaves_nothing(mirror, refusals, waits, tmp_path, answer, requests, cause):
    refusals += [answer] * 10
    with pytest.raises(InputError, match=cause):
        datasets.fetch("set12")
    assert len(mirror[1]) == requests == len(waits) + 1 and not list((tmp_path / "cache/set12").iterdir())


@pytest.mark.parametrize("umask", [0o002, 0o027])
def test_downloads_are_as_readable_as_the_umask_says(mirror, umask):
    before = os.umask(umask)
    try:
        path = datasets.fetch("set12")["own-b.png"]
    finally:
        os.umask(before)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o666 & ~umask, 0o777 & ~umask)


@needs_shared_data
def test_the_registry_matches_the_public_files():
    folders = {path.relative_to(SHARED_DATA).as_posix().lower(): path for path in SHARED_DATA.glob("**/")}
    with datasets.REGISTRY.open() as file:
        rows = list(csv.DictReader(file))
    assert Counter(row["set"] for row in rows) == {
        name: len(list(folders[name].iterdir())) for name in datasets.ORIGINS
    }
    for row in rows:
        assert hashlib.sha256((folders[row["set"]] / row["name"]).read_bytes()).hexdigest() == row["sha256"]
