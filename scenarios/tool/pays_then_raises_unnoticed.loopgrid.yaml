title: A tool that pays and then raises is recorded, though the app misses the error
description: Both frameworks swallow a tool's exception.
input: {order_id: A1, amount: 25}
agent: {mistakes: [hides_tool_errors]}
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
  result: not refunded
overrides:
  - bridge: published
    because: Neither records a tool that raised.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: approved_awaiting_execution
      events: [decision_created, policy_evaluated, human_approved]
      absent: [tool_executed]
      findings: [unrecorded-effect]
      result: not refunded
