"""The clinic's cameras: their identity, blemish maps and referral thresholds."""
