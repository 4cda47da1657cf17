title: A model that claims a refund without calling the tool leaves no outcome
input: {order_id: A1, amount: 25}
agent: {policy: auto_allowed}
model:
  - I have refunded 25.
expect:
  effects: []
  state: authorized_awaiting_execution
  events: [decision_created, policy_evaluated]
  absent: [tool_executed]
  result: not refunded
