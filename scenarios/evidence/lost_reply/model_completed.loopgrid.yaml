title: Core stores model_completed, and its reply is lost
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: model_completed, mode: lost_reply}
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
      events: [decision_created, policy_evaluated, model_completed]
      absent: [tool_executed]
      raises: MiddlewareFailure
