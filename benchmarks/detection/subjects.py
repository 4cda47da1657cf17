"""The correct apps: which files are mutated, and which tests are theirs."""

import shutil
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from benchmarks.timing import ACCEPTANCE, ROOT

APPS, SUITES = Path(__file__).parent / "apps", Path(__file__).parent / "suites"
ADDRESSES = dict.fromkeys(("LOOPGRID_URL", "SHOP_CORE_URL", "STRIPE_API_BASE", "OPENAI_BASE_URL"), "http://127.0.0.1:0")
"""The stand-ins answer at any address. Without them, these lead nowhere."""


@dataclass(frozen=True)
class Subject:
    name: str
    package: Path
    files: tuple[str, ...]
    oracle_name: str
    tests: tuple[str, ...]
    """The ordinary tests, cheapest first."""
    plain_tests: tuple[str, ...]
    """Those among them that follow one path with no fault. They are run with no audit, as the baseline."""
    is_held_out: bool = False

    @property
    def oracle(self) -> ModuleType:
        return import_module(f"benchmarks.detection.oracles.{self.oracle_name}")

    @property
    def module(self) -> str:
        """The name of the app's main module."""
        return f"{self.package.name}.{self.files[0].removesuffix('.py')}"

    def install(self, folder: Path, changed: dict[str, str]) -> None:
        """Have this process import a copy of the app, in which some files have other contents."""
        assert self.package.name not in sys.modules
        copy = shutil.copytree(self.package, folder / self.package.name, ignore=shutil.ignore_patterns("__pycache__"))
        for file, source in changed.items():
            (copy / file).write_text(source)
        sys.path.insert(0, str(folder))
        import_module(self.package.name)  # before pytest can put the checkout first


def _shop(module: str) -> Subject:
    def named(file: str, *tests: str) -> tuple[str, ...]:
        return tuple(f"{ACCEPTANCE / file}::test_{test.format(f'shop.{module}')}" for test in tests)

    plain = named("test_four_paths.py", "approval[{}]", "rejection[{}]")
    faulty = named("test_four_paths.py", "wrong_argument[{}]", "write_failure[{}]")
    sweep = "the_careful_shop_survives_every_fault"
    sweeps = named("test_sweep.py", sweep + "[{}-rejects-verdicts1]", sweep + "[{}-approves-verdicts0]")
    files = f"{module}.py", "payments.py"
    return Subject(f"shop-{module}", ACCEPTANCE / "shop", files, "shop", plain + faulty + sweeps, plain)


def _with_suite(name: str, package: Path, *files: str, is_held_out: bool = False) -> Subject:
    suite = SUITES / f"test_{name}.py"
    return Subject(name, package, files, name, (str(suite),), (f"{suite}::test_path",), is_held_out)


SUBJECTS = {
    subject.name: subject
    for subject in (
        _with_suite("service", ROOT / "examples/refund_service", "desk.py", "store.py", "evidence.py", "api.py"),
        _shop("crew"),
        _shop("microsoft"),
        _with_suite("lender", APPS / "lender", "crew.py"),
        _with_suite("payouts", APPS / "payouts", "worker.py", "clerk.py", is_held_out=True),
    )
}
