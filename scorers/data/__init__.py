"""Opening a release, and choosing the rows that a run scores."""
