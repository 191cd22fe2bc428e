"""Work on plain text. This package imports nothing else of ours."""
