"""Cleaning, splitting, drawing and pairing the needles."""
