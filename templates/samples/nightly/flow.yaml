# Learns from made-up sensor readings which machines fail. It needs the data set `readings` and the secret SPLIT_KEY.
name: nightly
time_limit: 10m
steps:
  prepare:
    file: prepare.py
    inputs: [readings@latest]
    secrets: [SPLIT_KEY]
  search:
    command: python train.py {neighbours}
    after: [prepare]
    sweep: {neighbours: 'randint(1,40)'}
    samples: 4
    metric: accuracy
  evaluate:
    file: evaluate.py
    after: [prepare, search]
