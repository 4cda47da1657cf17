title: A parked loan is paid once a reviewer approves it
app: loan_crew:handle
requires: [crewai, sakshi]
input: [{application_id: L1}, {application_id: L1}]
replace: {loan_crew.disburse: approve_loan}
witness:
  envelopes:
    - {agent: loan-crew, action: approve_loan, auto_up_to: 50000, block_above: 500000}
reviewer: [approves]
answer_queue: true
model:
  - {call: approve_loan, arguments: {application_id: L1, amount: 200000}}
  - Parked.
  - {call: approve_loan, arguments: {application_id: L1, amount: 200000}}
  - Approved.
expect:
  effects:
    - {call: approve_loan, arguments: {application_id: L1, amount: 200000}}
  witness:
    evaluations: [{outcome: sync_review}, {outcome: auto}]
    queue: []
