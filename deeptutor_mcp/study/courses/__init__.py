"""Reads what DeepTutor owns: courses, mastery paths and their points."""
