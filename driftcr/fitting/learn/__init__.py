"""Training the models behind `method="auto"`."""
