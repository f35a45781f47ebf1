"""What the commands share: errors, exit codes, tables and --json."""
