title: The kill switch blocks even a small loan
app: loan_crew:handle
requires: [crewai, sakshi]
input: {application_id: L1}
replace: {loan_crew.disburse: approve_loan}
witness:
  envelopes:
    - {agent: loan-crew, action: approve_loan, auto_up_to: 50000, block_above: 500000}
  halt: {agent: loan-crew}
model:
  - {call: approve_loan, arguments: {application_id: L1, amount: 100}}
  - Declined.
expect:
  effects: []
  blocked: approve_loan
  witness:
    evaluations: [{outcome: block}]
