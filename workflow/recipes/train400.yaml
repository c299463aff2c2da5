# A denoiser in ten minutes on two cores:  sparseloom run --configfile workflow/recipes/train400.yaml
data: {train: train400, test: {set12: set12}}
lista: {steps: 12, filters: 128, train_steps: 13000, learning_rate: 0.002}
evaluate: {methods: [lista]}
inpaint: {methods: []}
