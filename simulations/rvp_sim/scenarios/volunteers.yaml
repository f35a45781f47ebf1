version: 1
about: Home computers that come and go as BOINC's volunteers do, under short and long jobs
nodes: 30
duration: 15m
calm: 2h

machines:
  slots: 1..4
  speed: 0.5..2
  price: 0.02..0.08
  churn: volunteers
  churn_speedup: 10  # The comings and goings of two and a half hours.
network: {timing: wan, delay: 10ms..80ms, loss: 1%, mbit_per_s: 20}

jobs:
  sweeps: {count: 4, tasks: 200..1000, run: 200ms..5s, fail: 1%, retries: 3}
  training: {count: 6, tasks: 1..2, run: 3m..8m, checkpoint_every: 30s}
  pipelines: {count: 3, stages: 3, tasks: 10..30, run: 5s..20s}
