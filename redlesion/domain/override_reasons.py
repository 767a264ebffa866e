"""The reasons that a reader chooses from when overruling the machine or the outcome table.

A reading stores the text, so that a later change to these lists leaves signed reports as they are.
"""

ARTEFACT_REASON = "The marks are artefacts"

GRADE_REASONS = (
    ARTEFACT_REASON,
    "Lesions were missed",
    "Not diabetic retinopathy",
    "I grade it differently",
    "Too poor to judge",
    "Good enough to judge",
)

OUTCOME_REASONS = (
    "Symptoms or history",
    "Pregnancy",
    "Already under eye care",
    "Known and stable",
    "The earlier reading was wrong",
    "Clinical judgement",
)
