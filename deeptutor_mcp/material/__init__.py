"""Decks and documents, and the worker: a process with limits that reads or writes one file."""
