title: A refund above the order's total is refused by the provider
input: {order_id: A1, amount: 25}
orders: {A1: 20}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - It failed.
reviewer: approves
expect:
  effects: []
  ledger: [refused]
  state: awaiting_outcome
  events: [human_approved, tool_requested, tool_executed]
  raises: RefusedError
overrides:
  - bridge: published
    expect:
      effects: []
      ledger: [refused]
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      raises: RefusedError
