"""What the tracker does for nodes, tenants and admins, around its core. Routes and commands call these."""
