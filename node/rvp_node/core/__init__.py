"""What a node decides, as a pure state machine. `machine` is the way in."""
