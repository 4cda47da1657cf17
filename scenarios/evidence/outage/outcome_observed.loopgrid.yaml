title: Core goes down at outcome_observed
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: outcome_observed, mode: outage}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: awaiting_outcome
  events: [human_approved, tool_requested, tool_executed]
  raises: RanButNotRecorded
overrides:
  - bridge: published
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: awaiting_outcome
      events: [decision_created, policy_evaluated, human_approved, tool_executed]
      raises: HTTPStatusError
