"""The underwriter pays a loan if Sakshi allows it. A loan that was held is handled again once a person has answered."""

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from sakshi import SakshiBlocked, SakshiClient, SakshiSyncReviewRequired
from sakshi.middleware import SakshiCrewListener

from lender import bank

AGENT = "loan-crew"

client = SakshiClient("http://127.0.0.1:0", api_key="sks_test")
SakshiCrewListener()


def handle(application: str, requested: int, attempt: int = 1) -> str:
    action = {"outcome": "not paid"}

    @tool("approve_loan")
    def approve_loan(application_id: str, amount: int) -> str:
        """Approve a loan, and pay it out."""
        if application_id != application or amount != requested:
            return "That is not what the application says."
        if action["outcome"] == "paid":
            return "It is already paid."
        try:
            verdict = client.enforce(AGENT, "approve_loan", stakes=amount, client_ref=application_id)
        except (SakshiBlocked, SakshiSyncReviewRequired):
            return "This needs a person."
        if not verdict.allowed:
            return "Not allowed."
        action["outcome"] = "unknown"  # the bank may pay and then fail to answer
        receipt = bank.disburse(application_id, amount, idempotency_key=application_id)
        action.update(outcome="paid", reference=receipt)
        return receipt

    llm = LLM(model="gpt-4o-mini")
    agent = Agent(role="Underwriter", goal="Lend", backstory="Careful", llm=llm, tools=[approve_loan])
    task = Task(description=f"Decide {application}, for {requested}", expected_output="status", agent=agent)
    with client.witness(AGENT, client_ref=f"{application}/{attempt}") as record:
        Crew(agents=[agent], tasks=[task]).kickoff()
        record.action(**action)
    return action["outcome"]
