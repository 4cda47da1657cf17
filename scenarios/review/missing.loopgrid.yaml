title: A refund is not paid when the app forgets to ask for a review
input: {order_id: A1, amount: 25}
agent: {mistakes: [skips_review]}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
expect:
  effects: []
  blocked: refund
  state: awaiting_human_review
  events: [decision_created, policy_evaluated, incident_flagged]
  absent: [tool_executed]
  raises: ActionDenied
overrides:
  - bridge: published
    framework: crewai
    because: It only observes, so nothing waits for an approval.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: awaiting_human_review
      events: [decision_created, policy_evaluated]
      absent: [tool_executed]
      findings: [unauthorized-effect, unrecorded-effect]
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
