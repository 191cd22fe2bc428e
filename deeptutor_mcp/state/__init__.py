"""What the service keeps in its state folder, apart from credentials and the ledger."""
