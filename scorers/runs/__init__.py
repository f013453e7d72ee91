"""Scoring rows into a run folder, resuming it, and opening it again."""
