title: Core stores policy_evaluated, and its reply is lost
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: policy_evaluated, mode: lost_reply}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [decision_created, policy_evaluated, human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    because: Neither retries a write, so the app stops before the model is asked.
    expect:
      effects: []
      state: awaiting_human_review
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      findings: [unplayed]
      raises: RemoteProtocolError
