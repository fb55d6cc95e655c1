"""Tables in, filled tables out. The engine knows nothing of HTTP, SQL or Celery."""
