"""One named rule per reason to drop a text."""
