"""Workers that turn a topic into sketch records, and the merger that adds them up."""
