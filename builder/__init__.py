"""Turns a recipe into a release folder. Never imports torch."""
