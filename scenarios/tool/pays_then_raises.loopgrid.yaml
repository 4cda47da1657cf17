title: A tool that pays and then raises is recorded
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - It failed.
reviewer: approves
fail: {tool: refund, mode: after}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: awaiting_outcome
  events: [human_approved, tool_requested, tool_executed]
  raises: PaymentError
overrides:
  - bridge: published
    because: Neither records a tool that raised. The app reports the error.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      verdict: reported
      raises: PaymentError
