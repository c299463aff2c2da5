# Snakemake applies this by itself, also under another --profile.
cores: all
scheduler: greedy  # the default solver stalls at a thousand jobs
rerun-triggers: [mtime]  # keys already cover settings, inputs and code
rerun-incomplete: true
quiet: [host, reason]
