version: 1
about: The tracker is away for minutes, executors die meanwhile, and their backups finish the work
nodes: 12
duration: 4m
calm: 1h

machines: {slots: 2}

jobs:
  training: {at: 0s, tasks: 8, run: 2m, checkpoint_every: 10s}
  sweeps: {count: 3, tasks: 100..300, run: 100ms..1s}

faults:
  outage: {kind: power-off, target: tracker, at: 10s, lasts: 3m}
  killed: {kind: kill, target: executor, count: 2, lasts: 1m..2m}
  lost: {kind: power-off, target: executor, count: 3, lasts: 1m..2m}
