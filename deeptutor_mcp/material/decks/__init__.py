"""Reads and writes files of flashcards. This package knows nothing of DeepTutor."""
