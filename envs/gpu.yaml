# For jobs that ask for a GPU. The CUDA packages come from pip: conda's do not solve on a submit host without one.
# For a CUDA 12 driver, use cupy-cuda12x and a PyTorch built for it.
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
  - safetensors
  - scikit-learn>=1.6
  - scipy
  - threadpoolctl
  - tifffile
  - pip
  - pip:
      - cupy-cuda13x[ctk]>=14
      - torch>=2.11
