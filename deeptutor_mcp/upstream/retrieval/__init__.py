"""Passage retrieval, for which DeepTutor has no route."""
