"""What every other folder shares: the row schema, length units, the release format and errors."""
