"""Talking to DeepTutor."""
