"""Tables, transactions and stored bytes, on SQLite or PostgreSQL."""
