rule train_lista:
    """Train the denoising network."""
    input:
        unpack(jobs.given),
        pixels=jobs.made("images", "pixels.f32"),
        dictionary=jobs.made("dictionary", "model.safetensors"),
        records=jobs.records,
    output:
        model="results/train_lista/{key}/model.safetensors",
        record="results/train_lista/{key}/record.json",
    log:
        "results/train_lista/{key}/job.log",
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
        "Training lista for {params.settings[train_steps]} steps [{params.variant}]"
    shell:
        RUN_JOB


rule train_inpainting:
    """Fine-tune the denoiser to fill holes."""
    input:
        unpack(jobs.given),
        pixels=jobs.made("images", "pixels.f32"),
        denoiser=jobs.made("denoiser", "model.safetensors"),
        records=jobs.records,
    output:
        model="results/train_inpainting/{key}/model.safetensors",
        record="results/train_inpainting/{key}/record.json",
    log:
        "results/train_inpainting/{key}/job.log",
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
        "Fine-tuning lista for inpainting [{params.variant}]"
    shell:
        RUN_JOB
