title: A chain that is signed anew with another key is found out
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
tamper: {event: human_approved, mode: resign, payload: {reviewer: someone else}}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  findings: [broken-chain]
  result: refunded
