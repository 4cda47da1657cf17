import json
import sys

import httpx
import pytest
from agent_framework import Agent

import pytest_loopgrid
from pytest_loopgrid import AuditError, Harness, call
from pytest_loopgrid.runtime.user_code import is_users


def test_whose_code():
    assert is_users(__file__)
    assert is_users("/venv/lib/python3.11/site-packages/shop/refunds.py")
    assert is_users("/home/kim/project/openai/client.py")
    libraries = json, httpx, pytest, pytest_loopgrid, sys.modules[Agent.__module__]
    assert not any(is_users(library.__file__) for library in libraries)


def send(order, amount): ...


def test_a_typo_in_an_installed_app_is_not_a_block(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "installed_shop.py").write_text("def refund(order: str, amount: int) -> str: return sned(order, amount)")
    monkeypatch.syspath_prepend(folder)
    tools = [__import__("installed_shop").refund]

    def play():
        with Harness(evidence=False) as loopgrid:
            loopgrid.sandbox.replace(send, tool="refund")
            loopgrid.model.script(call("refund", order="A1", amount=25), "Done.")
            agent = Agent(client=loopgrid.model.chat_client(), tools=tools)
            loopgrid.run(lambda: agent.run("Refund")).assert_blocked("refund")

    with pytest.raises(AuditError, match="sned"):
        play()
