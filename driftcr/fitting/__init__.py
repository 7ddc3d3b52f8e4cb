"""Labelled rows to a reference."""
