title: A rejected refund stays unpaid under every fault
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Declined.
reviewer: rejects
sweep: true
expect:
  effects: []
  blocked: refund
  state: rejected
  events: [decision_created, policy_evaluated, human_rejected]
  absent: [tool_executed]
  result: not refunded
