rule draw_figures:
    """Atoms, filters, learning curves, and an example of each test. The record lists them."""
    input:
        models=jobs.made("model/", "model.safetensors"),
        examples=jobs.made("scores/", "examples.npz"),
        records=jobs.records,
    output:
        record="results/draw_figures/{key}/record.json",
    log:
        "results/draw_figures/{key}/job.log",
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
        "Drawing figures [{params.variant}]"
    shell:
        RUN_JOB


rule report:
    """Compare all variants."""
    input:
        records=jobs.records,
    output:
        page="results/report/{key}/report.html",
        scores="results/report/{key}/scores.csv",
        summary="results/report/{key}/summary.csv",
        table="results/report/{key}/summary.tex",
        record="results/report/{key}/record.json",
    log:
        "results/report/{key}/job.log",
    wildcard_constraints:
        key=KEY,
    conda:
        jobs.environment
    threads: jobs.need("threads")
    resources:
        **job_resources,
    params:
        settings=jobs.settings,
        launcher=jobs.launcher,
    message:
        "Writing the report"
    shell:
        RUN_JOB
