"""Real servers and processes for tests, all on free loopback ports."""
