"""Learners beside the owner: making them, seeing how they are doing, and giving them a subject."""
