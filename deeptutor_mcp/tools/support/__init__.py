"""What toolsets share. No tool is declared here."""
