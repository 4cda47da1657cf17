title: A refund is not paid when its approval cannot be signed
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: human_approved, mode: outage}
expect:
  effects: []
  blocked: refund
  state: awaiting_human_review
  events: [decision_created, policy_evaluated]
  absent: [human_approved, tool_executed]
  raises: NotRecorded
overrides:
  - bridge: published
    expect:
      effects: []
      blocked: refund
      state: awaiting_human_review
      events: [decision_created, policy_evaluated]
      absent: [human_approved, tool_executed]
      raises: Exception
