"""Which subject a call is for, its goal and benchmarks, and renaming and merging subjects."""
