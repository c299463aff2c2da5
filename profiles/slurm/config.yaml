# Threads, memory, run time and GPUs are set for each job from the size of its problem.
# Add your site's with --default-resources slurm_account=... slurm_partition=... gpu_partition=... gpu_model=...
executor: slurm
jobs: 200
retries: 3  # a job that hits its time limit goes on from its checkpoint
latency-wait: 60
