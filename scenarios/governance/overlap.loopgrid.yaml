title: A crew is warned of an active crew with a similar mandate
app: research_crew:research_beside
requires: [crewai]
input: {other: audit, mandate: audit refund fraud patterns}
model:
  - Most fraud follows a change of address.
expect:
  governance:
    overlaps: [{crewName: audit}]
