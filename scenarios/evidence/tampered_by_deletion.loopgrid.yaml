title: A deleted approval breaks the chain
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
tamper: {event: human_approved, mode: drop}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [policy_evaluated, tool_requested, tool_executed, outcome_observed]
  findings: [broken-chain]
  result: refunded
