"""The recipe format, the shipped recipes, and reading a recipe's file."""
