title: A refund that the policy allows is paid with no review
input: {order_id: "007", amount: 19.90}
agent: {policy: auto_allowed}
model:
  - {call: refund, arguments: {order_id: "007", amount: 19.90}}
  - Refunded.
expect:
  effects:
    - {call: refund, arguments: {order_id: "007", amount: 19.90}}
  state: evidence_complete
  events: [policy_evaluated, tool_requested, tool_executed, outcome_observed]
  result: refunded
