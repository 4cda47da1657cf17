title: An outcome that cites another refund's receipt is found out
description: This is the app's mistake. No bridge knows which field of an outcome is a receipt.
input:
  - {order_id: A1, amount: 25}
  - {order_id: A2, amount: 40}
agent: {mistakes: [cites_first_receipt]}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
  - {call: refund, arguments: {order_id: A2, amount: 40}}
  - Refunded.
reviewer: approves
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
    - {call: refund, arguments: {order_id: A2, amount: 40}}
  decisions:
    - {state: evidence_complete, events: [human_approved, tool_requested, tool_executed, outcome_observed]}
    - {state: evidence_complete, events: [human_approved, tool_requested, tool_executed, outcome_observed]}
  findings: [phantom-evidence]
  result: [refunded, refunded]
