"""The production cores of tracker and node, on a virtual clock and network. `world.World` is the way in."""
