# A larger inpaint model, not yet run:  sparseloom run --configfile workflow/recipes/inpaint-gpu.yaml
data: {train: cbsd432, test: {set12: set12}, normalised_copies: true}
lista: {steps: 30, filters: 128, train_steps: 3000, batch_size: 10, crop_size: 128, learning_rate: 0.001, validate_every: 500}
evaluate: {methods: []}
inpaint: {methods: [lista], train_missing: [0.01, 0.75], train_steps: 80000, learning_rate: 0.0007}
