title: An approved refund is paid once, and its evidence is complete
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [decision_created, policy_evaluated, human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
