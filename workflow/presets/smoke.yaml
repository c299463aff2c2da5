# Every stage in well under a minute, to check an installation. The scores mean little.
dictionary: {n_patches: 4000, n_atoms: 64, sparsity: 4, n_shards: 4, local_passes: 4, merge_passes: 4, refine_passes: 2, standard_passes: 4}
lista: {steps: 3, filters: 32, train_steps: 60, batch_size: 2, crop_size: 48, validate_every: 20}
inpaint: {methods: [lista], train_steps: 60}
