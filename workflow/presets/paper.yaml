# Both papers' experiments, with their settings. The images are downloaded on first use.
data:
  train: train400
  test: {acsc9: acsc9, bsd5: bsd5, heide22: heide22}
# Mukherjee and Seelamantula, section 3.2.1. They state no sparsity, and do not refine.
dictionary: {init: dct, local_atoms: 128, local_passes: 100, merge_passes: 100, refine_passes: 0}
# Sreter and Giryes, section 5.1.
lista:
  steps: 3
  filters: 64
  filter_size: 7
  stride: 1
  tied: true
  thresholds: constant
  init: random
  sigma_range: 20
  optimiser: adam
  loss: ms_ssim_l1
  learning_rate: 0.01
  train_steps: 8000
evaluate:
  methods: [standard, split_merge, ksvd, lista]
  test: [acsc9, bsd5]
  sigmas: [10, 15, 20, 25, 50]
  draws: 5
  recovery_trials: 20
inpaint: {test: [heide22], train_steps: 4000, learning_rate: 0.01}
