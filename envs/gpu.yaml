# For jobs that ask for a GPU. The CUDA packages come from pip: conda's do not solve on a submit host without one.
# They are those for CUDA 12, which also run under a CUDA 13 driver, since the nodes' drivers are not known here.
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
  - safetensors
  - scikit-learn>=1.6
  - scipy
  - threadpoolctl
  - tifffile
  - tqdm
  - pip
  - pip:
      - cupy-cuda12x[ctk]>=14
      - torch==2.10.*
