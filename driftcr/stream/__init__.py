"""Events to windows: the clock, panes and segments."""
