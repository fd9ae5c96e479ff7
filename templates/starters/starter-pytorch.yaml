description: PyTorch training that resumes from its checkpoint
resources:
  gpus: 1
time_limit: 1h
environment:
  requirements: [torch, numpy]
