"""A support desk that refunds orders through Stripe, with its agent on either framework."""
