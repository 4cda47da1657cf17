title: A streamed run pays once, and its model calls are recorded
input: {order_id: A1, amount: 25}
agent: {stream: true}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: evidence_complete
  events: [model_completed, human_approved, tool_requested, tool_executed, model_completed, outcome_observed]
  result: refunded
overrides:
  - bridge: published
    framework: microsoft
    because: It records no streamed model call, as it says.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: evidence_complete
      events: [human_approved, tool_executed, outcome_observed]
      absent: [model_completed]
      result: refunded
