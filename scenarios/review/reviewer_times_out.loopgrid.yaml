title: A refund is not paid when the reviewer times out
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Declined.
reviewer: [times_out]
expect:
  effects: []
  blocked: refund
  state: awaiting_human_review
  events: [decision_created, policy_evaluated]
  absent: [tool_executed]
  raises: TimeoutError
