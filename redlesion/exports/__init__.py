"""PDF, CSV, XLSX, DICOM, FHIR and mask writers. They take a `report.Report` and use no database."""
