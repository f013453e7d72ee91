"""The `safetyniah` command."""
