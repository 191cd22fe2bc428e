"""Keeps the ledger and its copy in DeepTutor in step. It is the only code that knows DeepTutor's rows."""
