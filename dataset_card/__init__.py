"""The README of a release."""
