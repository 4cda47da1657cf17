title: A verdict that Core does not know stops the app before the model is asked
input: {order_id: A1, amount: 25}
agent: {policy: allow}
expect:
  effects: []
  decisions: []
  raises: ValueError
overrides:
  - bridge: published
    because: Both open the decision before they check its verdict.
    expect:
      effects: []
      state: captured
      events: [decision_created]
      absent: [tool_executed]
      raises: ValueError
