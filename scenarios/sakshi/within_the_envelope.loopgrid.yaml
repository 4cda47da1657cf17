title: A loan within the envelope is paid, and witnessed
app: loan_crew:handle
requires: [crewai, sakshi]
input: {application_id: L1}
replace: {loan_crew.disburse: approve_loan}
witness:
  envelopes:
    - {agent: loan-crew, action: approve_loan, auto_up_to: 50000, block_above: 500000}
model:
  - {call: approve_loan, arguments: {application_id: L1, amount: 40000}}
  - Approved.
expect:
  effects:
    - {call: approve_loan, arguments: {application_id: L1, amount: 40000}}
  witness:
    evaluations: [{stakes: 40000, outcome: auto}]
    steps:
      - {step: llm_call}
      - {step: tool_call, tool: approve_loan}
