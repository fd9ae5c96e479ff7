description: Shows the GPUs, CPUs and folders that a job gets
resources:
  gpus: 1
time_limit: 5m
