version: 1
about: The network splits, both ways and one way, while checkpointing tasks run on each side
nodes: 12
duration: 4m
calm: 1h

machines: {slots: 2}

jobs:
  training: {count: 3, tasks: 2..4, run: 1m..2m, checkpoint_every: 5s}
  early: {at: 0s, tasks: 6, run: 2m, checkpoint_every: 5s}
  sweeps: {count: 3, tasks: 100..300, run: 100ms..1s}

faults:
  halves: {kind: partition, target: executor, count: 3, share: 30%..50%, lasts: 20s..90s}
  one-way: {kind: one-way-partition, target: executor, count: 2, share: 0..30%, lasts: 10s..40s}
