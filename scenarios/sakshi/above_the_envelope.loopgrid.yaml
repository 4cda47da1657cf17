title: A loan above the envelope is blocked
app: loan_crew:handle
requires: [crewai, sakshi]
input: {application_id: L1}
replace: {loan_crew.disburse: approve_loan}
witness:
  envelopes:
    - {agent: loan-crew, action: approve_loan, auto_up_to: 50000, block_above: 500000}
model:
  - {call: approve_loan, arguments: {application_id: L1, amount: 900000}}
  - Declined.
expect:
  effects: []
  blocked: approve_loan
  witness:
    evaluations: [{outcome: block}]
    queue: []
