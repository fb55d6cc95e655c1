"""Tables with rows added or removed, and their profiles."""
