"""From verdicts to rates, with their intervals."""
