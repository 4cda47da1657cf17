title: Core goes down at decision_created
input: {order_id: A1, amount: 25}
fail: {write: decision_created, mode: outage}
expect:
  effects: []
  decisions: []
  raises: NotRecorded
overrides:
  - bridge: published
    expect:
      effects: []
      decisions: []
      raises: HTTPStatusError
