"""Options that suit a history of events."""
