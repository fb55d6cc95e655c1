"""The `kinfill` command."""
