title: Of two gated calls, only the approved one is paid
input: {order_id: A1, amount: 25}
orders: {A1: 100, A2: 100}
agent: {review: each_call}
model:
  - - {call: refund, arguments: {order_id: A1, amount: 25}}
    - {call: refund, arguments: {order_id: A2, amount: 40}}
  - Refunded the first.
reviewer:
  approves_if: {order_id: A1}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
