title: A refund that the policy blocks is not paid
input: {order_id: A1, amount: 25}
agent: {policy: blocked}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Declined.
expect:
  effects: []
  blocked: refund
  state: blocked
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
      state: blocked
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      findings: [unauthorized-effect, unrecorded-effect]
      raises: RuntimeError
  - bridge: published
    framework: microsoft
    expect:
      effects: []
      blocked: refund
      state: blocked
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      raises: MiddlewareFailure
