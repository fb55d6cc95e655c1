"""The console and the API reference: static pages that call the public API."""
