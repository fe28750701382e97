"""What applications use: App, tasks, jobs, the registry, and the executor of a job."""
