# The shipped inpainting model:  sparseloom run --configfile workflow/recipes/inpaint.yaml
data: {train: cbsd432, test: {set12: set12, heide22: heide22}}
lista: {steps: 20, filters: 128, train_steps: 3000, learning_rate: 0.002, validate_every: 500}
evaluate: {methods: []}
inpaint: {methods: [lista], train_missing: [0.01, 0.75], train_steps: 36000, learning_rate: 0.0015}
