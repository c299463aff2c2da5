"""One module a rule. Each has `run(job)`, which fills the job's folder and returns its record."""
