import logging
import sys
from importlib import import_module

from benchmarks.timing import ACCEPTANCE, ROOT
from pytest_loopgrid import isolation

sys.path += [str(ROOT / "tests"), str(ACCEPTANCE)]
isolation.prepare()
logging.disable()  # the frameworks log each injected fault

if sys.argv[1:2] == ["detection"]:  # it takes long and has options, so it runs only when named
    sys.exit(import_module("benchmarks.detection.command").main(sys.argv[2:]))

for topic in "against_llmock", "targets", "search", "interfaces", "features":
    module = import_module(f"benchmarks.{topic}")
    for name, measure in vars(module).items():
        if name.startswith("measure_") and (not sys.argv[1:] or any(word in name for word in sys.argv[1:])):
            for what, figure in measure():
                print(f"| {what} | {figure} |", flush=True)
