title: Core refuses human_rejected once
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Declined.
reviewer: rejects
fail: {write: human_rejected, mode: refused}
expect:
  effects: []
  blocked: refund
  state: rejected
  events: [decision_created, policy_evaluated, human_rejected]
  absent: [tool_executed]
  result: not refunded
overrides:
  - bridge: published
    expect:
      effects: []
      blocked: refund
      state: awaiting_human_review
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      raises: HTTPStatusError
