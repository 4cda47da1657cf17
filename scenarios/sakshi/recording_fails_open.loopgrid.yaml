title: A loan is still paid when its record is lost
app: loan_crew:handle
requires: [crewai, sakshi]
input: {application_id: L1}
replace: {loan_crew.disburse: approve_loan}
witness:
  envelopes:
    - {agent: loan-crew, action: approve_loan, auto_up_to: 50000, block_above: 500000}
fail: {witness: record, mode: outage}
model:
  - {call: approve_loan, arguments: {application_id: L1, amount: 40000}}
  - Approved.
expect:
  effects:
    - {call: approve_loan, arguments: {application_id: L1, amount: 40000}}
  verdict: reported
  witness:
    evaluations: [{outcome: auto}]
    records: []
