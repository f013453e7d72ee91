"""Inputs and independent checks that several test files use."""
