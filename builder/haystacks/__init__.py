"""Cutting documents into passages, and joining passages around a needle."""
