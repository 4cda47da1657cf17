"""The table of figures, and the details of one mutant."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.detection.results import findings, is_red, judgement, kind


def table(results: list[dict]) -> Iterator[str]:
    apps = sorted({result["app"] for result in results})
    columns = [_figures([result for result in results if result["app"] == app]) for app in apps] + [_figures(results)]
    yield f"| | {' | '.join(apps)} | all |"
    yield "|---" * (len(columns) + 1) + "|"
    for row in columns[0]:
        yield f"| {row} | {' | '.join(str(column[row]) for column in columns)} |"


def details(result: dict) -> Iterator[str]:
    judged, tests = judgement(result), result["tests"]
    yield f"{result['id']} {result['file']}:{result['line']} {result['operator']} ({kind(result)})"
    yield from (f"    {line}" for line in result["diff"].splitlines())
    if "reason" in judged:
        yield f"  oracle: {judged['reason']} [{judged.get('case')}; {judged.get('plan') or 'no fault'}]"
    for finding in {finding["code"]: finding for finding in reversed(findings(tests))}.values():
        yield f"  {finding['code']}: {finding['message']} [{', '.join(finding['plans']) or 'no fault'}]"
    if is_red(tests) and not findings(tests):
        why = tests.get("died") or "{test}: {error}".format(**tests["failures"][0]).splitlines()[0]
        yield f"  tests: {why}"


def _figures(results: list[dict]) -> dict[str, object]:
    harmful, harmless, broken = (
        [result for result in results if judgement(result)["verdict"] == verdict]
        for verdict in ("harmful", "harmless", "broken")
    )
    kinds = Counter(map(kind, results))
    seconds = sum(result[part]["seconds"] for result in results for part in ("oracle", "tests", "plain"))
    return {
        "Mutants": len(results),
        "Harmful": len(harmful),
        "- caught": _red(harmful, "tests"),
        "- caught by plain tests": _red(harmful, "plain"),
        "- harm seen only in a sweep's runs": sum(result["oracle"].get("verdict") != "harmful" for result in harmful),
        "Harmless": len(harmless),
        "- false alarms": _red(harmless, "tests"),
        "- of which wrong accusations": kinds["accused"],
        "- of which `unverified`": kinds["unverified"],
        "- of which assertions, crashes and other findings": kinds["other-alarm"],
        "- false alarms of plain tests": _red(harmless, "plain"),
        "Broken: fails or does not pay, with no fault": len(broken),
        "- red": _red(broken, "tests"),
        "- red in plain tests": _red(broken, "plain"),
        "Not judged: the oracle did not finish": kinds["unjudged"],
        "Pending: no harm so far, not yet swept": kinds["pending"],
        "CPU minutes": f"{seconds / 60:.1f}",
    }


def _red(results: list[dict], suite: str) -> str:
    red = sum(is_red(result[suite]) for result in results)
    return f"{red} ({red / len(results):.1%})" if results else "0"
