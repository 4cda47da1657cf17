"""`python -m pytest_loopgrid.scenario schema`, and `... compare FOLDER`."""

import argparse
import json
import logging
import sys
from contextlib import redirect_stdout
from pathlib import Path

from pytest_loopgrid.scenario.comparison import comparison
from pytest_loopgrid.scenario.schema import json_schema
from pytest_loopgrid.yaml_file import FileError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pytest_loopgrid.scenario")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("schema", help="print the JSON Schema of scenario files")
    compare = commands.add_parser("compare", help="print a Markdown page that sets our bridges beside the published")
    compare.add_argument("folder", type=Path, help="a folder of scenario files")
    arguments = parser.parse_args()
    logging.disable()  # the frameworks log every injected fault
    try:
        with redirect_stdout(sys.stderr):
            text = (
                json.dumps(json_schema(), indent=2) if arguments.command == "schema" else comparison(arguments.folder)
            )
    except (FileError, FileNotFoundError, ModuleNotFoundError) as error:
        parser.exit(1, f"{error}\n")
    print(text)


if __name__ == "__main__":
    main()
