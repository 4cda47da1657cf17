title: A paused session that is restored twice pays once
input: {order_id: A1, amount: 25}
agent: {resume: restored_twice}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
  - Already refunded.
reviewer: [approves]
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, incident_flagged, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: awaiting_outcome
      events: [decision_created, policy_evaluated, human_approved, tool_executed]
      raises: MiddlewareFailure
