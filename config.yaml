# sparseloom's settings, each at its default. Remove a `# ` to change one.
# What is set here overrides the preset; `--config` overrides both.

# preset: null                       # smoke, paper, gpu or microscopy
# seed: 0                            # Of patches, shards, starting filters and training; test noise is fixed
# device: auto                       # auto, cpu or cuda
# sweep: {}                          # One run for each combination, such as {seed: [0, 1], lista.steps: [5, 10]}

# Images. Give a folder, a file, a set's name, or {noisy: a, clean: b}: see docs/configuration.md.
data:
  # train: sample_train              # What to learn from
  # test: {sample: sample_test}      # What to evaluate on, as name: images
  # colour: false                    # Learn on RGB; otherwise colour images are turned grey
  # noisy: false                     # The images are noisy and there are no clean ones
  # axes: null                       # For arrays whose axes are ambiguous, such as ZYX
  # normalised_copies: false         # Also learn from each clean image with its local contrast evened out
  # validation_share: 0.04           # Of the training files, held out for validation; at least one

# Dictionary learning. A null follows from the problem.
dictionary:
  # patch_size: 8                    # Side of a patch
  # patch_depth: 1                   # Consecutive planes in a patch; over 1, it learns from and denoises stacks
  # n_patches: 100000                # Drawn without repeats; all there are, if there are fewer
  # n_atoms: 256                     # Size of the dictionary
  # sparsity: 10                     # Atoms for each patch, s
  # penalty: null                    # The lasso's, in place of sparsity; try 0.1
  # nonnegative: false               # Learn with no code below zero
  # update: mod                      # How atoms are fitted: mod or ksvd
  # n_shards: 20                     # Disjoint shards, L
  # init: principal                  # First atoms: principal, patches or dct
  # local_atoms: null                # Size of a shard's dictionary
  # local_sparsity: null             # s1; s1 x s2 must equal s
  # merge_sparsity: null             # s2
  # local_passes: 5                  # Over each shard
  # merge_passes: 10                 # Over the shards' atoms
  # refine_passes: null              # Over all shards, after the merge; 0 is the paper's method
  # standard_passes: 100             # Of the whole-data baseline
  # shards_per_job: null             # Job size; does not change the result
  # refine_as_jobs: false            # Make jobs of the refining passes too; does not change the result

# The convolutional network. Here and below, sigma is on a scale of 0 to 255.
lista:
  # steps: 10                        # Unrolled ISTA steps
  # filters: 64                      # In each step
  # filter_size: 8                   # Side of a filter
  # stride: 2                        # Between filter positions
  # tied: false                      # Share filters between steps, as the paper does
  # thresholds: affine               # How thresholds follow sigma: affine, proportional or constant
  # init: dictionary                 # First filters: dictionary, dct or random
  # module: null                     # Your own torch module, as file.py:Net; it replaces the settings above
  # pretrained: null                 # Start from grey, colour or a model file; it replaces the settings above
  # sigma_range: [20, 30]            # Noise to train for
  # train_steps: 5000                # Optimiser steps
  # batch_size: 4                    # Crops in each step
  # crop_size: 64                    # Side of a crop
  # learning_rate: 0.003             # At its peak, after a warm-up and before a cosine decay
  # optimiser: muon                  # For the filters: muon or adam
  # loss: mse                        # mse, the paper's ms_ssim_l1, or file.py:loss
  # validate_every: 250              # Steps between validations and checkpoints

# Inpainting, fine-tuned from the denoiser.
inpaint:
  # methods: [split_merge, lista]    # What to evaluate; [] leaves inpainting out
  # baselines: {}                    # Also score these, as name: inpaint, a model file or file.py:fill
  # test: null                       # Names from data.test; null is all
  # missing: 0.5                     # Share of pixels that random masks remove
  # train_missing: null              # Train on this range of shares, and on scratches
  # masks: null                      # Your own masks in place of random ones; bright pixels are known
  # mask_marks: null                 # Bright is known or missing; null is known, if 10% or more is bright
  # train_steps: 1000                # Optimiser steps
  # learning_rate: 0.003             # At its peak

# Denoising tests. Every method sees the same noise.
evaluate:
  # methods: [dct, standard, split_merge, lista]  # What to evaluate; there is also ksvd
  # baselines: {}                    # Also score these, as name: grey, colour, a model file or file.py:denoise
  # metrics: {}                      # Your own, as name: file.py:metric; they score inpainting too
  # save_images: false               # Keep each test's degraded and restored images, as PNG
  # test: null                       # Names from data.test; null is all
  # sigmas: [25]                     # Noise levels
  # draws: 1                         # Noise draws for each image
  # neighbours: true                 # Whether a test stack's planes help each other
  # recovery_trials: 0               # Trials of recovering a known random dictionary (the paper's Table 1)

# Apply the run's model to your own files.
restore:
  # input: null                      # A folder or a file; null leaves this out
  # method: lista                    # Which model: lista, split_merge, standard, dct or ksvd
  # sigma: null                      # In the files' own units; null estimates it
  # dtype: null                      # float32 or float64; null keeps each file's own type
  # neighbours: true                 # Whether a stack's planes help each other
  # files_per_job: null              # Job size; does not change the result

# MLflow.
tracking:
  # uri: null                        # A tracking server; null is MLFLOW_TRACKING_URI, or else mlflow.db
  # experiment: sparseloom           # The experiment's name
