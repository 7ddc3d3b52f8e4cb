"""Late labels, and the audit against them."""
