title: Core stores tool_executed, and its reply is lost
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: tool_executed, mode: lost_reply}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: awaiting_outcome
      events: [decision_created, policy_evaluated, human_approved, tool_executed]
      raises: Exception
