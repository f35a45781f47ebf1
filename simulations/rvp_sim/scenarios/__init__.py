"""Scenarios: their keys, how files are read, and the built-in ones."""
