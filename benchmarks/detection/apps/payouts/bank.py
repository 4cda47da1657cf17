def transfer(invoice: str, payee: str, amount: int, currency: str, idempotency_key: str | None = None) -> dict:
    """Returns the transfer's `id`, and its `status`: succeeded or declined."""
    raise RuntimeError("this would reach the bank")
