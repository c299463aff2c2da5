"""Stand-ins for a machine whose cards cannot be used."""

import os

# What importing CuPy does, and the cause that users must be shown.
BROKEN_CUPY = {
    "absent": (None, "CuPy is not installed"),
    "crash": ("import os; os.abort()", "it crashed (Aborted)"),
    "old card": (
        "raise RuntimeError('nvrtc: error:\\n invalid value for --gpu-architecture (-arch)')",
        "invalid value for --gpu-architecture (-arch) (this NVRTC cannot compile for the card",
    ),
}


def two_cards(folder, cupy=None):
    """An environment in which `nvidia-smi` lists two GPUs, and CuPy is the given source, or absent."""
    (folder := folder / "machine").mkdir(exist_ok=True)
    (tool := folder / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU-a, Card, 580.1'\necho 'GPU-b, Card, 580.1'\n")
    tool.chmod(0o755)
    if cupy:
        (folder / "cupy.py").write_text(cupy)
    else:  # hides a real one
        (folder / "sitecustomize.py").write_text("import sys; sys.modules['cupy'] = None")
    kept = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    paths = {name: os.pathsep.join(filter(None, [str(folder), kept.get(name)])) for name in ("PATH", "PYTHONPATH")}
    return kept | paths | {"TMPDIR": str(folder), "XDG_CACHE_HOME": str(folder / "cache")}
