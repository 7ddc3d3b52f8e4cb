"""Panes to a belief and its alarms."""
