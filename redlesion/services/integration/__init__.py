"""Exchange with other systems: the DICOM receiver, and the outbox to an archive and a FHIR server."""
