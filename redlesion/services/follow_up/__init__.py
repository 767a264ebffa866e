"""Follow-up of signed readings: referrals, care states and letters."""
