# Ten minutes on two cores, then the shipped inpainting model:
#   sparseloom run --configfile workflow/recipes/train400.yaml
data: {train: train400, test: {set12: set12, heide22: heide22}}
lista: {steps: 12, filters: 128, train_steps: 13000, learning_rate: 0.002}
evaluate: {methods: [lista], test: [set12]}
inpaint: {methods: [lista], train_missing: [0.01, 0.75], train_steps: 8000, learning_rate: 0.002}
