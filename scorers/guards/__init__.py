"""Each kind of guard, loading one by name, and checking that it works."""
