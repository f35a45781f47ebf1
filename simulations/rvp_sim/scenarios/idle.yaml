version: 1
about: Nodes with no work and no faults, to measure what gossip costs
nodes: 16
duration: 60s
