"""The study record in SQLite: the schema, and the queries by topic."""
