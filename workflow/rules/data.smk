rule prepare_images:
    """Read the training files into one store, and hold some out for validation."""
    input:
        unpack(jobs.given),
    output:
        pixels="results/prepare_images/{key}/pixels.f32",
        entries="results/prepare_images/{key}/index.json",
        record="results/prepare_images/{key}/record.json",
    log:
        "results/prepare_images/{key}/job.log",
    wildcard_constraints:
        key=KEY,
    conda:
        jobs.environment
    threads: jobs.need("threads")
    resources:
        **job_resources,
    params:
        settings=jobs.settings,
        variant=labels.variant,
        launcher=jobs.launcher,
    message:
        "Reading the training images [{params.variant}]"
    shell:
        RUN_JOB


rule extract_patches:
    """Draw patches into shard-NNNNN.npy, a file for each shard."""
    input:
        pixels=jobs.made("images", "pixels.f32"),
        records=jobs.records,
    output:
        record="results/extract_patches/{key}/record.json",
    log:
        "results/extract_patches/{key}/job.log",
    wildcard_constraints:
        key=KEY,
    conda:
        jobs.environment
    threads: jobs.need("threads")
    resources:
        **job_resources,
    params:
        settings=jobs.settings,
        variant=labels.variant,
        launcher=jobs.launcher,
    message:
        "Drawing patches and dealing them into {params.settings[n_shards]} shards [{params.variant}]"
    shell:
        RUN_JOB
