"""Backs an installation up into one archive, and restores it."""
