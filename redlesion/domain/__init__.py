"""Lesion kinds, grades, verdicts, outcomes, the clinical rules and their wording. No I/O."""
