rule evaluate:
    """Score one method on one test set. The record holds each image's scores."""
    input:
        unpack(jobs.given),
        model=jobs.made("model", "model.safetensors"),
        records=jobs.records,
    output:
        examples="results/evaluate/{key}/examples.npz",
        record="results/evaluate/{key}/record.json",
    log:
        "results/evaluate/{key}/job.log",
    wildcard_constraints:
        key=KEY,
    conda:
        jobs.environment
    threads: jobs.need("threads")
    resources:
        **job_resources,
    params:
        settings=jobs.settings,
        task=labels.task,
        method=labels.method,
        test=labels.test,
        variant=labels.variant,
        launcher=jobs.launcher,
    message:
        "Scoring {params.method} on {params.test}: {params.task} [{params.variant}]"
    shell:
        RUN_JOB


rule recover_atoms:
    """Learn known random dictionaries back from their mixtures."""
    output:
        record="results/recover_atoms/{key}/record.json",
    log:
        "results/recover_atoms/{key}/job.log",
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
        "Recovering known dictionaries [{params.variant}]"
    shell:
        RUN_JOB


rule restore:
    """Apply a model to the user's own files, into images/."""
    input:
        unpack(jobs.given),
        model=jobs.made("model", "model.safetensors"),
        records=jobs.records,
    output:
        record="results/restore/{key}/record.json",
    log:
        "results/restore/{key}/job.log",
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
        "Restoring your images [{params.variant}]"
    shell:
        RUN_JOB


rule restore_batch:
    """The same, for one batch of a large folder."""
    input:
        unpack(jobs.given),
        model=jobs.made("model", "model.safetensors"),
        records=jobs.records,
    output:
        record="results/restore/{key}/{part}.json",
    log:
        "results/restore/{key}/{part}.log",
    wildcard_constraints:
        key=KEY,
        part=PARTS["restore"],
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
        "Restoring your images: {wildcards.part} [{params.variant}]"
    shell:
        RUN_JOB
