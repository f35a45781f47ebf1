"""What the tracker decides, as a pure state machine. `machine` is the way in."""
