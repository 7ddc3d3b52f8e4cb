"""Labelled rows that are not independent: several from one user, or made from one another.

A model that is judged on the twin of a row that it saw looks better than it will be live.
benchmarks/related.py measures what each guess gains on real rows.
"""
