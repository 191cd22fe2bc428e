"""The study calls that have several steps, some in the ledger and some in DeepTutor."""
