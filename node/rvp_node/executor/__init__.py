"""Carrying out blocks: their data, their slots and their results. The core decides when."""
