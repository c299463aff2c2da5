rule build_dct:
    """The dictionary that learns nothing."""
    output:
        model="results/build_dct/{key}/model.safetensors",
        record="results/build_dct/{key}/record.json",
    log:
        "results/build_dct/{key}/job.log",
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
        "Building the dct dictionary [{params.variant}]"
    shell:
        RUN_JOB


rule learn_shards:
    """Learn atoms-NNNNN.safetensors for each of a batch of shards."""
    input:
        patches=jobs.records,
    output:
        record="results/learn_shards/{key}/{part}.json",
    log:
        "results/learn_shards/{key}/{part}.log",
    wildcard_constraints:
        key=KEY,
        part=PARTS["learn_shards"],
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
        "Learning split_merge: {wildcards.part} [{params.variant}]"
    shell:
        RUN_JOB


rule merge:
    """Merge the shards' dictionaries, and refine the result over all shards."""
    input:
        shards=jobs.records,
    output:
        model="results/merge/{key}/model.safetensors",
        record="results/merge/{key}/record.json",
    log:
        "results/merge/{key}/job.log",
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
        "Merging and refining the split_merge dictionary [{params.variant}]"
    shell:
        RUN_JOB


rule refine:
    """With dictionary.refine_as_jobs: one piece of a refining pass."""
    input:
        earlier=jobs.records,
    output:
        record="results/merge/{key}/{part}.json",
    log:
        "results/merge/{key}/{part}.log",
    wildcard_constraints:
        key=KEY,
        part=PARTS["merge"],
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
        "Refining split_merge: {wildcards.part} [{params.variant}]"
    shell:
        RUN_JOB


rule learn_standard:
    """The baseline that learns from all patches at once."""
    input:
        patches=jobs.records,
    output:
        model="results/learn_standard/{key}/model.safetensors",
        record="results/learn_standard/{key}/record.json",
    log:
        "results/learn_standard/{key}/job.log",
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
        "Learning the standard dictionary [{params.variant}]"
    shell:
        RUN_JOB
