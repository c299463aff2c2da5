# Every stage writes to results/<stage>/<key>/. The key hashes all that the result depends on.
# A job reads its settings from the spec.json there, which is frozen as the run starts, and writes record.json last.
# Checkpoints are not outputs, since Snakemake deletes those of a job that fails.

from snakemake.settings.types import DeploymentMethod

from sparseloom.core.files import read_json
from sparseloom.pipeline.jobs.dag import Dag
from sparseloom.pipeline.jobs.labels import Labels
from sparseloom.pipeline.jobs.link_rules import LinkRules
from sparseloom.pipeline.jobs.links import Links
from sparseloom.pipeline.jobs.ownership import KEY, PARTS
from sparseloom.pipeline.locations import BY_NAME, CURRENT, RESULTS

in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method

if workflow.is_main_process:
    from sparseloom.pipeline.run import Run

    this_run = Run(workflow, config)
    jobs = Dag(this_run.plan.jobs, in_conda, this_run.is_done)
    labels, links = Labels(this_run.plan.jobs, this_run.plan.variants), LinkRules(this_run.links)
    records, variants = this_run.records(), this_run.names
else:
    jobs, labels, links = Dag({}, in_conda), Labels({}, []), LinkRules(Links())
    records, variants = [], read_json(CURRENT)

job_resources = jobs.resources(workflow.resource_settings._parsed_default_resources)
RUN_JOB = "{params.launcher:q} {output.record:q} 2>&1 | tee {log:q} >&2"
