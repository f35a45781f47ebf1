"""Time, machines and wires. It knows nothing of jobs or money."""
