"""Keeps a copy of the ledger (the learner's study database) in DeepTutor, and takes in what was done there."""
