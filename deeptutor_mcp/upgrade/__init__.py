"""Opens what earlier releases stored, and rebuilds a lost ledger. Nothing else knows those formats."""
