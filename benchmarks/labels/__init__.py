"""What late labels gain, and what they cost."""
