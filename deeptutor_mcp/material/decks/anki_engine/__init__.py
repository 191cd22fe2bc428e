"""Reads and writes Anki's formats with Anki's own package, which is under the AGPL. Only the worker imports this."""
