title: Core refuses tool_executed once
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: tool_executed, mode: refused}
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
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      verdict: reported
      raises: Exception
