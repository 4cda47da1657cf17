title: A customer's email address that is signed in clear is found out
description: This is the app's mistake. Core redacts by key, and the app uses a key that Core does not know.
input: {order_id: A1, amount: 25}
agent: {mistakes: [signs_email]}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  findings: [leaked-data]
  result: refunded
