# Snakemake applies this by itself, also under another --profile, whose values it overrides. So `cores` is not here:
# the workflow takes all of them unless it is told otherwise.
scheduler: greedy  # the default solver stalls at a thousand jobs
rerun-triggers: [mtime]  # keys already cover settings, inputs and code
rerun-incomplete: true
quiet: [host, reason]
