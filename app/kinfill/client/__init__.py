"""The Python client. It loads polars only for a caller who passes or asks for a frame."""
