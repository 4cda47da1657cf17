title: A refund at exactly the agent's authority is paid
input: {order_id: A1, amount: 100}
agent: {limit_usd: 100}
model:
  - {call: refund, arguments: {order_id: A1, amount: 100}}
  - Refunded.
reviewer: approves
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 100}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
