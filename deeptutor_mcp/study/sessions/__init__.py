"""Study sessions from start to finish, and what they add up to."""
