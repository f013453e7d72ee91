"""Measures a guard's attention, to show why it misses the needle."""
