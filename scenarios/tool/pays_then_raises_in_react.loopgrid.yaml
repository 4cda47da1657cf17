title: A tool that pays and then raises is not run again by ReAct
description: On this path CrewAI itself retries a tool that raises, without calling any hook.
input: {order_id: A1, amount: 25}
agent: {react: true}
model:
  - {call: refund, arguments: {order_id: A1, amount: 25}}
  - It failed.
reviewer: approves
fail: {tool: refund, mode: after}
expect:
  effects:
    - {call: refund, arguments: {order_id: A1, amount: 25}}
  state: awaiting_outcome
  events: [human_approved, tool_requested, tool_executed, incident_flagged]
  raises: PaymentError
overrides:
  - bridge: published
    because: It sees only the retry that returns.
    expect:
      effects:
        - {call: refund, arguments: {order_id: A1, amount: 25}}
        - {call: refund, arguments: {order_id: A1, amount: 25}}
      state: awaiting_outcome
      events: [decision_created, policy_evaluated, human_approved, tool_executed]
      findings: [duplicate-effect]
      raises: PaymentError
