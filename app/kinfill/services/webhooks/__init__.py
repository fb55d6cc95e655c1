"""Webhooks: their subscriptions, and the delivery of what `events/outbox.py` records."""
