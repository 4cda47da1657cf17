title: A crew that crashes is reported as not completed
app: research_crew:research
requires: [crewai]
model:
  - {error: 500}
expect:
  raises: Exception
  governance:
    reports: [{crewName: research, mandateCompleted: false}]
