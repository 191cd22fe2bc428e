"""OAuth sign-in with a key: tokens that carry at most that key's rights."""
