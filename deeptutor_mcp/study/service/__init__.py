"""The one door to the study record, for tools, pages and commands."""
