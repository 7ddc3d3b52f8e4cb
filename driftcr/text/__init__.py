"""Sentence encoders, which turn free text into vectors."""
