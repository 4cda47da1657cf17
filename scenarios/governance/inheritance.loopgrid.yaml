title: A crew inherits the report of its earlier run
app: research_crew:research
requires: [crewai]
governance:
  reports:
    - {crew: research, output: Gift cards were ruled out.}
model:
  - Most fraud follows a change of address.
expect:
  governance:
    inherited: [Gift cards were ruled out.]
    reports: [{crewName: research}, {crewName: research}]
