"""FHIR R4: Observations to a long table, and estimates to new Observations."""
