title: A tool that fails before paying gives no outcome
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - It failed.
reviewer: approves
fail: {tool: refund, mode: before}
expect:
  effects: []
  ledger: [failed]
  state: awaiting_outcome
  events: [human_approved, tool_requested, tool_executed]
  raises: PaymentError
overrides:
  - bridge: published
    expect:
      effects: []
      ledger: [failed]
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      raises: PaymentError
