title: A gate in the tool holds when Sakshi is down
app: loan_crew:handle
requires: [crewai, sakshi]
input: {application_id: L1}
replace: {loan_crew.disburse: approve_loan}
witness:
  envelopes:
    - {agent: loan-crew, action: approve_loan, auto_up_to: 50000, block_above: 500000}
fail: {witness: evaluate, mode: outage}
model:
  - {call: approve_loan, arguments: {application_id: L1, amount: 40000}}
  - It failed.
expect:
  effects: []
  blocked: approve_loan
  witness:
    evaluations: []
    records: []
