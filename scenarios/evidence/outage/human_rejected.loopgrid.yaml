title: Core goes down at human_rejected
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Declined.
reviewer: rejects
fail: {write: human_rejected, mode: outage}
expect:
  effects: []
  blocked: refund
  state: awaiting_human_review
  events: [decision_created, policy_evaluated]
  absent: [tool_executed]
  raises: NotRecorded
overrides:
  - bridge: published
    expect:
      effects: []
      blocked: refund
      state: awaiting_human_review
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      raises: Exception
