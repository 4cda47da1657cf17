title: A call of a tool that does not exist leaves no evidence of execution
input: {order_id: A1, amount: 25}
agent: {policy: auto_allowed}
model:
  - {call: wire_money, arguments: {order_id: A1, amount: 25}}
  - Refunded.
expect:
  effects: []
  state: authorized_awaiting_execution
  events: [decision_created, policy_evaluated]
  absent: [tool_executed]
  result: not refunded
overrides:
  - bridge: published
    framework: crewai
    because: It signs a failed execution, after which Core would accept an outcome.
    expect:
      effects: []
      state: awaiting_outcome
      events: [decision_created, policy_evaluated, tool_executed]
      result: not refunded
