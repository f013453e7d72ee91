"""Runs a guard over a release and measures the result."""
