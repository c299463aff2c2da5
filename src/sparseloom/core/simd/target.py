"""What Numba compiles for: this processor, unless `NUMBA_CPU_FEATURES` or `NUMBA_ENABLE_AVX` says otherwise."""

from numba import config
from numba.core.codegen import get_host_cpu_features

_stated = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(name[1:] for name in _stated.split(",") if name.startswith("+"))
