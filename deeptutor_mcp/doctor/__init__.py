"""Checks a deployment layer by layer, and changes nothing."""
