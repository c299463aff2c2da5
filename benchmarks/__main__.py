import argparse
import os
import platform
import sys
from importlib import import_module
from pathlib import Path

# SPAMS's bundled OpenBLAS picks a slow kernel on processors newer than itself. It reads this when it loads,
# so NumPy's and SciPy's own, which choose well, are loaded first.
import scipy.linalg  # noqa: F401

from sparseloom.core.devices import choose_device
from sparseloom.core.threads import thread_count

NAMES = [
    "coding",
    "learning",
    "lasso",
    "patches",
    "ksvd",
    "network",
    "export",
    "gpu",
    "launches",
    "quality",
    "real",
    "stacks",
    "releases",
    "noisy_training",
    "interfaces",
    "memory",
    "workflow",
    "papers",
]
BESIDE_SPAMS = {"coding", "learning", "lasso", "patches", "ksvd"}

parser = argparse.ArgumentParser(description="Print sparseloom's figures beside each peer's.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)} (default: all)")
chosen = parser.parse_args().names or NAMES
if unknown := set(chosen) - set(NAMES):
    parser.error(f"no such benchmark: {', '.join(unknown)}")
if platform.machine() == "x86_64" and BESIDE_SPAMS & set(chosen):
    os.environ["OPENBLAS_CORETYPE"] = "Haswell"
    import_module("spams")
    del os.environ["OPENBLAS_CORETYPE"]
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
print(f"{thread_count()} threads for every program; device {choose_device('auto')}")
for name in chosen:
    print(f"\n## {name}", flush=True)
    import_module(f"benchmarks.{name}").main()
