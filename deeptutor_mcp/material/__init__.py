"""Decks, documents, and the process with limits that reads or writes one file."""
