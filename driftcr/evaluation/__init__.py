"""A run against its labels."""
