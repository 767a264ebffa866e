"""The data on which the published methods are fitted."""

MASK_SOURCE = "idrid-lesions"
"""The detectors keep all their training photographs in memory, so they use one small source."""

GRADE_SOURCE = "idrid"
