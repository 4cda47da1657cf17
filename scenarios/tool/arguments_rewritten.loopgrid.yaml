title: A refund is not paid after a later hook or middleware changes its amount
input: {order_id: A1, amount: 25}
agent: {policy: auto_allowed, rewrite: {amount: 999}}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
expect:
  effects: []
  blocked: refund
  state: authorized_awaiting_execution
  events: [decision_created, policy_evaluated, incident_flagged]
  absent: [tool_executed]
  raises: ActionDenied
overrides:
  - bridge: published
    because: The CrewAI bridge only observes, and the Microsoft one checks before later middleware runs, as it warns.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 999}}
      state: evidence_complete
      events: [decision_created, policy_evaluated, tool_executed, outcome_observed]
      findings: [wrong-arguments]
      result: refunded
