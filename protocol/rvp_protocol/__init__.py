"""What every RVP program agrees on: messages, signatures, jobs and API types. Nothing here does I/O."""
