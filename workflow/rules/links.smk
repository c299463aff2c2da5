# The stable paths, as links into the keyed folders. `update` keeps Snakemake from deleting a file that the user puts
# in a link's place during the run.

LINK = "test -e {output.link:q} || ln -sfn {params.target:q} {output.link:q} 2> {log:q}"


rule link_report:
    """results/report.html, and the tables beside it."""
    input:
        record=links.record,
    output:
        link=report(update("results/{name}"), caption="../report/results.rst", category="All variants"),
    log:
        ".snakemake/log/links/{name}.log",
    wildcard_constraints:
        name=f"(?!plots$){links.only_ours(RESULTS)}",
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    params:
        target=links.target,
    message:
        "Linking {output.link}"
    shell:
        LINK


rule link_plots:
    """results/plots, the report's charts as vector figures."""
    input:
        record=links.record,
    output:
        link=update(directory("results/{name}")),
    log:
        ".snakemake/log/links/{name}.log",
    wildcard_constraints:
        name=f"(?=plots$){links.only_ours(RESULTS)}",
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    params:
        target=links.target,
    message:
        "Linking {output.link}"
    shell:
        LINK


rule link_model:
    """results/by-name/<variant>/<method>.safetensors."""
    input:
        record=links.record,
    output:
        link=update("results/by-name/{variant}/{name}"),
    log:
        ".snakemake/log/links/{variant}/{name}.log",
    wildcard_constraints:
        variant=links.only_ours(BY_NAME),
        name=r"\w+\.safetensors",
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    params:
        target=links.target,
    message:
        "Linking {output.link}"
    shell:
        LINK


rule link_figures:
    """results/by-name/<variant>/figures."""
    input:
        record=links.record,
    output:
        link=report(
            update(directory("results/by-name/{variant}/{name}")),
            patterns=["{figure}.png"],
            caption="../report/figure.rst",
            category="Figures",
            subcategory="{variant}",
            labels={"figure": "{figure}"},
        ),
    log:
        ".snakemake/log/links/{variant}/{name}.log",
    wildcard_constraints:
        variant=links.only_ours(BY_NAME),
        name="figures",
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    params:
        target=links.target,
    message:
        "Linking {output.link}"
    shell:
        LINK


rule link_restored:
    """results/by-name/<variant>/restored."""
    input:
        record=links.record,
    output:
        link=update(directory("results/by-name/{variant}/{name}")),
    log:
        ".snakemake/log/links/{variant}/{name}.log",
    wildcard_constraints:
        variant=links.only_ours(BY_NAME),
        name="restored",
    localrule: True
    conda:
        "../../envs/cpu.yaml"
    params:
        target=links.target,
    message:
        "Linking {output.link}"
    shell:
        LINK
