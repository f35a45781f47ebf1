"""The HTTP API. Routes translate; the rules are in the services and the core."""
