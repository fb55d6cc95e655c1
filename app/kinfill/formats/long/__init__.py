"""Tables that have a row per measurement."""
