title: Core refuses human_approved once
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: human_approved, mode: refused}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    expect:
      effects: []
      blocked: refund
      state: awaiting_human_review
      events: [decision_created, policy_evaluated]
      absent: [human_approved, tool_executed]
      raises: HTTPStatusError
