"""Training on long tables and filling them, for jobs, `/fhir/$impute` and `kinfill fill`."""
