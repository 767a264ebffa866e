"""The screens for referrals, recall and letters."""
