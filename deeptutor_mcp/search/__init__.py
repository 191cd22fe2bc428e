"""Finds and reads the learner's material, whatever kind it is."""
