title: A cached result is not recorded as a second execution
input: {order_id: A1, amount: 25}
agent: {cache: true}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
