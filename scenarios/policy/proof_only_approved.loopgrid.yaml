title: A refund that needs a review is not paid when Core keeps only proofs
description: Core cannot read the verdict in this mode, so it refuses the review.
input: {order_id: A1, amount: 25}
agent: {privacy_mode: proof_only}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
expect:
  effects: []
  blocked: refund
  state: policy_evaluated
  events: [decision_created, policy_evaluated]
  absent: [tool_executed]
  raises: NotRecorded
overrides:
  - bridge: published
    expect:
      effects: []
      blocked: refund
      state: policy_evaluated
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      raises: HTTPStatusError
