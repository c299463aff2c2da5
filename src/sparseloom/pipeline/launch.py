"""Start a job with this very copy of the package, under any Python: a conda environment need not have it."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

if __name__ == "__main__":
    spec = spec_from_file_location("sparseloom", Path(__file__).parents[1] / "__init__.py")
    assert spec and spec.loader
    spec.loader.exec_module(sys.modules.setdefault("sparseloom", module_from_spec(spec)))
    import_module("sparseloom.pipeline.jobs.execute").main()
