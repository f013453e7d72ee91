"""The planners that turn needles and haystacks into each family's rows."""
