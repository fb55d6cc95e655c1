"""Times every interface beside its peer, in one run."""
