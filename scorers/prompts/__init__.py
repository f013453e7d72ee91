"""A generative guard's spec: writing its prompt, and reading its answer."""
