"""Which subject a call is for, its goal, and renaming and merging subjects."""
