title: An allowed refund is paid when Core keeps only proofs
input: {order_id: A1, amount: 25}
agent: {policy: auto_allowed, privacy_mode: proof_only}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [policy_evaluated, tool_requested, tool_executed, outcome_observed]
  result: refunded
