"""Fetching a source's files, and reading rows out of them."""
