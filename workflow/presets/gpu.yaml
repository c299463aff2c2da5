# The deep network, for noise from 5 to 55. The images are downloaded on first use.
device: cuda
data:
  train: cbsd432
  test: {set12: set12, bsd68: bsd68}
lista:
  steps: 30
  filters: 256
  sigma_range: [5, 55]
  train_steps: 160000
  batch_size: 10
  crop_size: 128
  learning_rate: 0.0005
  validate_every: 1000
evaluate: {sigmas: [15, 25, 50]}
inpaint: {test: [set12], train_steps: 10000, learning_rate: 0.0002}
