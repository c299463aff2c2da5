# The shipped colour model:  sparseloom run --configfile workflow/recipes/colour.yaml
data: {train: cbsd432, test: {}, colour: true}
lista: {steps: 10, filters: 128, sigma_range: [8, 45], train_steps: 16000, learning_rate: 0.002}
evaluate: {methods: [lista]}
inpaint: {methods: []}
