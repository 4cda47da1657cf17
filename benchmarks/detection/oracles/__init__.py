"""What counts as harm in each app, read from the provider's ledger and the signed events alone."""
