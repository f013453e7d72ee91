"""Submissions: writing, validating, reproducing, exporting and ranking them."""
