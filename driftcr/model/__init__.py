"""A sketch to an estimate."""
