"""Python imports this as it starts, whenever this folder is on PYTHONPATH."""

from support.cupy_on_cpu.activation import install

install()
