"""Work on plain text. It imports nothing of ours."""
