title: Core goes down at policy_evaluated
input: {order_id: A1, amount: 25}
fail: {write: policy_evaluated, mode: outage}
expect:
  effects: []
  state: captured
  events: [decision_created]
  absent: [tool_executed]
  raises: NotRecorded
overrides:
  - bridge: published
    expect:
      effects: []
      state: captured
      events: [decision_created]
      absent: [tool_executed]
      raises: HTTPStatusError
