"""Installs, starts and fills a private DeepTutor."""
