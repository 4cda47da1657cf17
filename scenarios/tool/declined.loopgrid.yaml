title: A refund that the provider declines is recorded as declined
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - It was declined.
reviewer: approves
fail: {tool: refund, mode: declined}
expect:
  effects: []
  ledger: [declined]
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  result: declined
