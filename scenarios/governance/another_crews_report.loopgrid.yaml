title: A crew does not inherit another crew's report
app: research_crew:research
requires: [crewai]
governance:
  reports:
    - {crew: payroll, output: Salaries are paid.}
model:
  - Most fraud follows a change of address.
expect:
  governance:
    inherited: []
    reports: [{crewName: payroll}, {crewName: research}]
