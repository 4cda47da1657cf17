import logging
import sys

from benchmarks import against_llmock, features, interfaces, search, targets
from benchmarks.timing import ACCEPTANCE, ROOT
from pytest_loopgrid import isolation

sys.path += [str(ROOT / "tests"), str(ACCEPTANCE)]
isolation.prepare()
logging.disable()  # the frameworks log each injected fault

for module in against_llmock, targets, search, interfaces, features:
    for name, measure in vars(module).items():
        if name.startswith("measure_") and (not sys.argv[1:] or any(word in name for word in sys.argv[1:])):
            for what, figure in measure():
                print(f"| {what} | {figure} |", flush=True)
