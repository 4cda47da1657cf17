title: Two equal calls in one turn pay once
input: {order_id: A1, amount: 25}
model:
  - - {call: refund, arguments: {order_id: A1, amount: 25}}
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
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
    because: In the forced order, denying the second call cancels the first, which has already paid.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      findings: [unrecorded-effect]
      raises: MiddlewareFailure
