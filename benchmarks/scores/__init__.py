"""The classifier itself: its ROC AUC, the cost of a score, and alarms on bad deploys."""
