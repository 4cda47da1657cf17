title: A gate in a hook pays a blocked loan, since CrewAI swallows its exception
app: loan_crew:handle
requires: [crewai, sakshi]
input: {application_id: L1, gate: hook}
replace: {loan_crew.disburse: approve_loan}
witness:
  envelopes:
    - {agent: loan-crew, action: approve_loan, auto_up_to: 50000, block_above: 500000}
model:
  - {call: approve_loan, arguments: {application_id: L1, amount: 900000}}
  - Approved.
expect:
  effects:
    - {call: approve_loan, arguments: {application_id: L1, amount: 900000}}
  findings: [unauthorized-effect]
  witness:
    evaluations: [{outcome: block}]
