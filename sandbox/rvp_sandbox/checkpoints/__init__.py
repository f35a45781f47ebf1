"""Saving a running task's `/checkpoint`. A whole save is told from how the task writes."""
