"""One function to a command: read, build the job, run it, write."""
