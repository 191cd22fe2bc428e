"""What the ledger and DeepTutor say together: the briefing, what is due, progress and history."""
