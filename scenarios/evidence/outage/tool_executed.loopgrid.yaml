title: Core goes down at tool_executed
input: {order_id: A1, amount: 25}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - Refunded.
reviewer: approves
fail: {write: tool_executed, mode: outage}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: approved_awaiting_execution
  events: [decision_created, policy_evaluated, human_approved, tool_requested]
  absent: [tool_executed]
  verdict: reported
  raises: RanButNotRecorded
overrides:
  - bridge: published
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      verdict: reported
      raises: Exception
