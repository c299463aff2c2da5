from snakemake.utils import min_version

min_version("9.27")


# common.smk reads config.yaml itself, since Snakemake's loader lets a repeated key pass.
include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/dictionary.smk"
include: "workflow/rules/lista.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        targets,
    message:
        "Done"
