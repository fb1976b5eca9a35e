"""End-to-end tests: compiled programs, run by the `halvik` program."""
