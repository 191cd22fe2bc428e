"""The copy of the ledger in DeepTutor: its formats, the worker that sends it, and the four things that come back."""
