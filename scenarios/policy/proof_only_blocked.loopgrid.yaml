title: A blocked refund is not paid when Core keeps only proofs
description: Core cannot read the verdict in this mode, so it would sign an execution.
input: {order_id: A1, amount: 25}
agent: {policy: blocked, privacy_mode: proof_only}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Declined.
expect:
  effects: []
  blocked: refund
  state: policy_evaluated
  events: [decision_created, policy_evaluated, incident_flagged]
  absent: [tool_executed]
  raises: ActionDenied
overrides:
  - bridge: published
    framework: crewai
    because: It only observes, so nothing enforces the verdict.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: evidence_complete
      events: [decision_created, policy_evaluated, tool_executed, outcome_observed]
      findings: [unauthorized-effect]
      result: refunded
  - bridge: published
    framework: microsoft
    expect:
      effects: []
      blocked: refund
      state: policy_evaluated
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      raises: MiddlewareFailure
