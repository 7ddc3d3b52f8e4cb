"""Late labels, and what they correct."""
