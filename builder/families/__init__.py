"""The planners that turn needles and haystacks into each family's rows. planner.py says what a planner is."""
