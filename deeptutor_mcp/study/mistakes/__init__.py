"""Mistakes: saving them, and the misconceptions that they add up to."""
