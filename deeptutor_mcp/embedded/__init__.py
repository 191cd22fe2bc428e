"""Installs, starts and fills an embedded DeepTutor."""
