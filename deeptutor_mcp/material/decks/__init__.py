"""Reads and writes files of flashcards. It knows nothing of DeepTutor."""
