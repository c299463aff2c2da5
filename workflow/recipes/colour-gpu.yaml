# A larger colour model, not yet run:  sparseloom run --configfile workflow/recipes/colour-gpu.yaml
data: {train: cbsd432, test: {}, colour: true}
lista:
  steps: 24
  filters: 192
  sigma_range: [5, 55]
  train_steps: 45000
  batch_size: 10
  crop_size: 128
  learning_rate: 0.0006
  validate_every: 500
evaluate: {methods: [lista]}
inpaint: {methods: []}
