"""Users' names, made safe for each place where they are written."""

import re

from sparseloom.pipeline.fingerprint import digest

LONGEST = 100


def _escaped(name: str, unsafe: str) -> str:
    text = re.sub(unsafe, lambda found: f"_{ord(found[0]):x}_", name)
    return (
        text
        if len(text.encode()) <= LONGEST
        else f"{text.encode()[:LONGEST].decode(errors='ignore')}-{digest(name)[:8]}"
    )


def metric_part(name: str) -> str:
    """MLflow takes only letters, digits, spaces and `_-.:/`; others become their code, so `a=b` is `a_3d_b`."""
    return _escaped(name, r"[^\w .-]|^\.")


def file_name(name: str) -> str:
    return _escaped(name, r"[^\w .,=\[\]-]|^\.")


def spreadsheet_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    is_number = re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number else text
