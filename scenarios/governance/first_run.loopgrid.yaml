title: A first run inherits nothing, and leaves a report
app: research_crew:research
requires: [crewai]
model:
  - Most fraud follows a change of address.
expect:
  governance:
    inherited: []
    overlaps: []
    reports:
      - {crewName: research, rawOutput: Most fraud follows a change of address., mandateCompleted: true}
