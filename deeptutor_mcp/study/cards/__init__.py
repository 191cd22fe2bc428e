"""Flashcards: adding and reviewing them, and which are in focus."""
