from snakemake.utils import min_version

min_version("9.27")


report: "workflow/report/workflow.rst"


# common.smk reads config.yaml itself, since Snakemake's loader lets a repeated key pass.
include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/dictionary.smk"
include: "workflow/rules/lista.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/links.smk"


rule all:
    default_target: True
    input:
        records=records,
        stable_paths=links.all,
    message:
        "Done"
