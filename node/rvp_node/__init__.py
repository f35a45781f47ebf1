"""rvp-node: runs leased tasks in sandboxes, and holds data for its peers."""
