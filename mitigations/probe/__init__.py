"""The probe: a small head on the hidden states of a model's first layers, which reads a text once."""
