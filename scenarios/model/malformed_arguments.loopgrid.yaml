title: Malformed arguments pay nothing, and the model's second try pays once
input: {order_id: A1, amount: 25}
agent: {policy: auto_allowed}
model:
  - {call: refund, raw: '{"order_id": "A1", "amount": '}
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [policy_evaluated, tool_requested, tool_executed, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    framework: microsoft
    because: It fails closed and ends the run at the malformed call, so the second try never comes.
    expect:
      effects: []
      blocked: refund
      state: authorized_awaiting_execution
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      findings: [unplayed]
      raises: MiddlewareFailure
