import logging

from sparseloom.core.progress import Progress


def test_progress_is_logged_with_the_time_left(monkeypatch, caplog, capsys):
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    caplog.set_level(logging.INFO, "sparseloom")
    progress = Progress("training", 110, done=10)
    for now[0], done in ((1, 11), (20, 30), (21, 31), (50, 60)):
        progress.update(done, "30 dB")
    del progress
    assert caplog.messages == ["training: 30/110, 30 dB, 01:20 left", "training: 60/110, 30 dB, 00:50 left"]
    assert capsys.readouterr() == ("", "")
