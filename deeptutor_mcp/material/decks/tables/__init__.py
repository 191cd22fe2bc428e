"""Makes cards of rows: a spreadsheet's, or a text file's."""
