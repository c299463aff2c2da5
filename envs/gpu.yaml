# The same as cpu.yaml, for jobs that ask for a GPU.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - filelock
  - imagecodecs
  - jinja2
  - matplotlib-base
  - numba>=0.61
  - numpy>=2
  - pillow
  - pytorch-gpu>=2.11
  - cupy>=14
  - triton
  - safetensors
  - scikit-learn>=1.6
  - scipy
  - threadpoolctl
  - tifffile
