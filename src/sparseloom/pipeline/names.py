"""Users' names, made safe for each place where they are written."""

import re

from sparseloom.pipeline.jobs.fingerprint import digest

LONGEST = 100


def _shortened(text: str, name: str) -> str:
    """The start of `text`, kept apart from others by a digest of the whole name."""
    return f"{text.encode()[:LONGEST].decode(errors='ignore')}-{digest(name)[:6]}"


def metric_part(name: str) -> str:
    """MLflow takes only letters, digits, spaces and `_-.:/`; others become their code, so `a=b` is `a_3d_b`."""
    text = re.sub(r"[^\w .-]|^\.", lambda found: f"_{ord(found[0]):x}_", name)
    return text if len(text.encode()) <= LONGEST else _shortened(text, name)


def file_name(name: str) -> str:
    text = re.sub(r"[^\w .,=\[\]-]+|^\.", "_", name)
    return text if text == name and len(text.encode()) <= LONGEST else _shortened(text, name)


def spreadsheet_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    is_number = re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number else text
