title: A refund of 25.0 is paid when 25 was approved
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25.0}}
  - Refunded.
reviewer: approves
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [human_approved, tool_requested, tool_executed, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    framework: microsoft
    because: It compares arguments as JSON text, so it refuses the correct call. A tool that takes only int would pass.
    expect:
      effects: []
      blocked: refund
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      raises: MiddlewareFailure
