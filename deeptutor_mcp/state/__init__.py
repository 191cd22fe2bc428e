"""What the service keeps in its state folder, apart from credentials. None of it is learning data."""
