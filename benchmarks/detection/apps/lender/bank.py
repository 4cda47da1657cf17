def disburse(application_id: str, amount: int, idempotency_key: str | None = None) -> str:
    raise RuntimeError("this would reach the bank")
