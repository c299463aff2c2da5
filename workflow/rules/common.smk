# Every stage writes to results/<stage>/<key>/. The key hashes all that the result depends on.

import sys

from snakemake.settings.types import DeploymentMethod

from sparseloom.pipeline.jobs.dag import Dag
from sparseloom.pipeline.locations import PACKAGE

if workflow.is_main_process:
    from sparseloom.pipeline.run import Run

    this_run = Run(workflow)
    jobs, targets = Dag(this_run.plan.jobs), this_run.targets()
else:
    jobs, targets = Dag({}), []

in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
launcher = ["python" if in_conda else sys.executable, "-P", str(PACKAGE / "pipeline" / "launch.py")]


onstart:
    if workflow.is_main_process:
        this_run.start()


wildcard_constraints:
    key="[0-9a-f]{16}",


# The pattern of every rule. Inputs are ancient because keys, not file times, say what is out of date.
rule stage:
    input:
        upstream=lambda wildcards: [ancient(path) for path in jobs.inputs(wildcards)],
    output:
        record="results/{stage}/{key}/record.json",
    log:
        "results/{stage}/{key}/job.log",
    wildcard_constraints:
        stage="none",
    conda:
        jobs.environment
    threads: jobs.need("threads")
    resources:
        **jobs.gpu_resources(workflow.resource_settings._parsed_default_resources),
        mem_mb=jobs.growing_need("mem_mb"),
        runtime=jobs.growing_need("runtime"),
    shell:
        "{launcher:q} {output.record:q} 2>&1 | tee {log:q} >&2"


# The same, for a job that does one part of a stage.
use rule stage as stage_part with:
    output:
        record="results/{stage}/{key}/{part}.json",
    log:
        "results/{stage}/{key}/{part}.log",
