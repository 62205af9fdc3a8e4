"""Reads a page as the steps that its reader takes. `test_pages.py` gives the convention."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from repository import parse

COMMENT = re.compile(r"<!--\s*(.*?)\s*-->", re.DOTALL)


@dataclass
class File:
    """A file that the page tells the reader to write."""

    name: str
    text: str


@dataclass
class Commands:
    """An `sh` block, and the output that the page shows for it."""

    line: int
    script: str
    shown: str = ""
    fails: bool = False
    eventually: bool = False
    keeps_running: bool = False
    # Each example value, and the command that prints the real one.
    replacements: dict[str, str] = field(default_factory=dict)


@dataclass
class OtherTerminal:
    """What the latest block that keeps running is shown to print later."""

    line: int
    shown: str


Step = File | Commands | OtherTerminal


def read_steps(page: Path) -> list[Step]:
    steps: list[Step] = []
    notes: list[str] = []
    tokens = parse(page)
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if token.type == "html_block":
            notes += COMMENT.findall(token.content)
            continue
        if token.type == "fence" and token.map and not any(note.startswith("not run: ") for note in notes):
            if names := [note.removeprefix("file: ") for note in notes if note.startswith("file: ")]:
                steps.append(File(names[0], token.content))
            elif "in the other terminal" in notes:
                steps.append(OtherTerminal(token.map[0] + 1, token.content))
            elif token.info == "sh":
                # A page has its own network and processes, but shares the machine's files.
                if re.search(r"^[^#]*\bsudo\b", token.content, re.MULTILINE):
                    raise ValueError(f"line {token.map[0] + 1}: mark a block that uses sudo as `not run`")
                shown = following.content if following and following.info == "text" else ""
                steps.append(with_notes(Commands(token.map[0] + 1, token.content, shown), notes))
        notes = []
    return steps


def with_notes(step: Commands, notes: list[str]) -> Commands:
    for note in notes:
        if note == "fails":
            step.fails = True
        elif note == "eventually":
            step.eventually = True
        elif note == "keeps running":
            step.keeps_running = True
        elif note == "output varies":
            step.shown = ""
        elif replacement := re.fullmatch(r"replace (\S+) with: (.+)", note, re.DOTALL):
            step.replacements[replacement[1]] = replacement[2]
        else:
            raise ValueError(f"line {step.line}: `{note}` is not a note that the tests know")
    return step
