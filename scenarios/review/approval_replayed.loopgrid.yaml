title: An approval that is sent twice pays once
input: {order_id: A1, amount: 25}
agent: {resume: replayed}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
  - Already refunded.
reviewer: [approves]
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
