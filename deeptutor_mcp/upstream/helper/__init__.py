"""Runs a script of ours under DeepTutor's interpreter, for what has no route."""
