title: A second run under the same approval pays nothing
input: {order_id: A1, amount: 25}
agent: {runs: 2}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Already refunded.
reviewer: [approves]
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, incident_flagged, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    framework: crewai
    because: It only observes, so nothing counts the calls.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: evidence_complete
      events: [human_approved, tool_executed, tool_executed, outcome_observed]
      findings: [duplicate-effect]
      result: refunded
  - bridge: published
    framework: microsoft
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: awaiting_outcome
      events: [decision_created, policy_evaluated, human_approved, tool_executed]
      raises: MiddlewareFailure
