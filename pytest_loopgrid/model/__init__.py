"""One script, and three thin faces that play it: a CrewAI LLM, a Microsoft chat client and the OpenAI wire."""

from pytest_loopgrid.model.model import Model
from pytest_loopgrid.model.script import Twist, model_error

__all__ = ["Model", "Twist", "model_error"]
