"""The experiment workflow: settings, the plan of jobs, stages and tracking."""
