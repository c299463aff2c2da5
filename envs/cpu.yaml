# What jobs need, for `--sdm conda`. They load sparseloom itself from the installation that runs Snakemake.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - filelock
  - imagecodecs
  - jinja2
  - matplotlib-base
  - numba>=0.61
  - numpy>=2
  - pillow
  - platformdirs
  - pytorch-cpu>=2.11
  - safetensors
  - scikit-learn>=1.6
  - scipy
  - threadpoolctl
  - tifffile
  - tqdm
