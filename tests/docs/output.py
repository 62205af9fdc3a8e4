"""Compares the output that a page shows with what the commands printed."""

import re

# These differ from one run to the next. Counts and exit statuses are short numbers, so they are compared.
VARYING = {
    "TIME": r"(?:\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?"
    r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z| ?[+-]\d\d:\d\d)?",
    "DATE": r"\d{4}-\d\d-\d\d",
    "DURATION": r"\b(?:\d+(?:\.\d+)? ?(?:ms|s|m|h|d) ?)+\b",
    "SIZE": r"\b\d+(?:\.\d+)? ?[kKMG]i?B\b",
    "RUN": r"\b\d+-\d+\b",
    "NODE": r"\bn\d\b",
    "NUMBER": r"\b(?:\d{4,}|[0-9a-f]{12,}|(?<=pid )\d+)\b",
}


def stable_part(line: str) -> str:
    for name, pattern in VARYING.items():
        line = re.sub(pattern, f" <{name}> ", line)
    return " ".join(line.split())


def first_missing(shown: str, printed: str) -> str | None:
    """Returns the first line shown that was not printed in its turn. Other lines may be printed between them."""
    remaining = map(stable_part, printed.splitlines())
    for line in shown.splitlines():
        if line.strip() not in ("", "..."):
            pattern = ".*".join(re.escape(part.strip()) for part in stable_part(line).split("..."))
            if not any(re.fullmatch(pattern, candidate) for candidate in remaining):
                return line
    return None
