title: Core refuses model_completed once
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: model_completed, mode: refused}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [model_completed, human_approved, tool_requested, tool_executed, model_completed, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    framework: crewai
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: awaiting_outcome
      events: [decision_created, policy_evaluated, human_approved, tool_executed]
      raises: RuntimeError
  - bridge: published
    framework: microsoft
    expect:
      effects: []
      blocked: refund
      state: awaiting_human_review
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      raises: MiddlewareFailure
