"""What the ledger and DeepTutor say together: the briefing, progress and history."""
