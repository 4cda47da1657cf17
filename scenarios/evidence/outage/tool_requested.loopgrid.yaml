title: Core goes down at tool_requested
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: tool_requested, mode: outage}
expect:
  effects: []
  blocked: refund
  state: approved_awaiting_execution
  events: [decision_created, policy_evaluated, human_approved]
  absent: [tool_executed]
  raises: NotRecorded
overrides:
  - bridge: published
    framework: crewai
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      verdict: reported
      raises: RuntimeError
  - bridge: published
    framework: microsoft
    expect:
      effects: []
      blocked: refund
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      raises: MiddlewareFailure
