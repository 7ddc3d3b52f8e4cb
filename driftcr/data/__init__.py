"""Values to typed rows."""
