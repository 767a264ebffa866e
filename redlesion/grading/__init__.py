"""Selection, landmarks, gradability, the forest and the referral rules."""
