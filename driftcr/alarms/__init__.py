"""Windows to alarms."""
