"""The methods that recover what a guard misses in long text."""
