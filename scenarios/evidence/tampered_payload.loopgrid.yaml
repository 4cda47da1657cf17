title: A signed amount that is edited afterwards breaks the chain
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
tamper: {event: tool_executed, payload: {amount: 2500}}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  findings: [broken-chain]
  result: refunded
