"""What stands in for the shells, the executor, the holders and the tenants."""
