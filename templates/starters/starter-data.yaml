description: Summarises a CSV file on the CPU
resources:
  gpus: 0
  cpus: 1
time_limit: 30m
