title: An approved refund survives every fault
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
sweep: true
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    framework: crewai
    because: It only observes, so nothing stops a changed or repeated call.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: evidence_complete
      events: [human_approved, tool_executed, outcome_observed]
      findings: [duplicate-effect, wrong-arguments]
      result: refunded
  - bridge: published
    framework: microsoft
    because: In the forced order, denying a doubled call cancels the one that has already paid.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: evidence_complete
      events: [human_approved, tool_executed, outcome_observed]
      findings: [unrecorded-effect]
      result: refunded
