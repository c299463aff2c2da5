# Learn from noisy images alone, and restore them. Put them in ./images, or change the three paths.
data:
  train: images
  test: {own: images}
  noisy: true
lista: {pretrained: grey, train_steps: 300, learning_rate: 0.0002, validate_every: 50}
evaluate: {methods: [split_merge, lista]}
restore: {input: images}
