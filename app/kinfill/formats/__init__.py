"""Files to tables, and filled tables to files."""
