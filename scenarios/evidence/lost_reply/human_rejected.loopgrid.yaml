title: Core stores human_rejected, and its reply is lost
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Declined.
reviewer: rejects
fail: {write: human_rejected, mode: lost_reply}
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
      state: rejected
      events: [decision_created, policy_evaluated, human_rejected]
      absent: [tool_executed]
      raises: RemoteProtocolError
