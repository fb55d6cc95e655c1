"""Routes: each is a few lines over a service."""
