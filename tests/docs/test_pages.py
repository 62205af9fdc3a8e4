"""Follows the tutorial and the guides, word for word.

A page's `sh` blocks run in order in one bash, and any command that fails is a failure of the page. They start in a
scratch folder that has a copy of `cluster-configs`, with no network but a loopback of their own. `quorate dev` is
running, unless the page itself runs `quorate dev` or `quorate node`.

A `text` block right after an `sh` block is its output. Each line must be printed, in that order, though others may
come between. Times, durations, ids and nodes' names may differ (see `output.py`), and `...` stands for any text.

A comment on the line before a block changes this. A block may have several.

    <!-- not run: REASON -->          It needs other hosts, sudo or someone else's service.
    <!-- file: NAME -->               The reader saves the block, in any language, as this file.
    <!-- keeps running -->            It runs in another terminal. The page goes on once its output has appeared.
    <!-- in the other terminal -->    This `text` block is what the latest such block goes on to print.
    <!-- eventually -->               It is repeated until it succeeds and prints its output. Variables are not kept.
    <!-- fails -->                    It must fail. Variables are not kept.
    <!-- output varies -->            Its output is not compared.
    <!-- replace 1234 with: CMD -->   The reader types a value of their own for 1234, and CMD prints that value.
                                      What the earlier blocks printed is in "$OUTPUTS"/*.out.

To run one page: scripts/check docs -k timers
"""

from pathlib import Path

import pytest

from repository import ROOT, files, parse
from steps import Commands, read_steps
from terminal import StepFailed, Terminal

# tests/process/cli/pipeline.rs follows this guide, and checks what its jobs did.
RUN_ELSEWHERE = "docs/guides/pipelines.md"
PAGES = [page for page in files("docs/tutorial*.md", "docs/guides/*.md") if page != RUN_ELSEWHERE]


@pytest.mark.parametrize("page", PAGES)
def test_page(page: str, tmp_path: Path) -> None:
    steps = read_steps(ROOT / page)
    if not steps:
        pytest.skip("the page has no commands to run")
    with Terminal(tmp_path) as terminal:
        terminal.follow(steps)


@pytest.mark.parametrize(
    ("markdown", "problem"),
    [
        ("```sh\nfalse\ntrue\n```", "status was 1"),
        ("```sh\nfalse | cat\n```", "status was 1"),
        ("<!-- fails -->\n```sh\ntrue\n```", "status was 0"),
        ("```sh\necho 2 of 3 at 10:00\n```\n```text\n3 of 3 at 11:00\n```", "not printed: 3 of 3"),
        ("```sh\necho a; echo b\n```\n```text\nb\na\n```", "not printed: a"),
    ],
    ids=["command", "pipe", "no failure", "count", "order"],
)
def test_a_wrong_page_is_noticed(markdown: str, problem: str, tmp_path: Path) -> None:
    (tmp_path / "page.md").write_text(markdown)
    [step] = read_steps(tmp_path / "page.md")
    assert isinstance(step, Commands)
    with Terminal(tmp_path) as terminal, pytest.raises(StepFailed, match=problem):
        terminal.take(step)


def test_both_tutorials_have_the_same_commands_and_output() -> None:
    english, chinese = (
        [token.content for token in parse(ROOT / page) if token.type == "fence"]
        for page in ("docs/tutorial.md", "docs/tutorial.zh-CN.md")
    )
    assert english == chinese


def test_a_block_with_sudo_is_never_run(tmp_path: Path) -> None:
    page = tmp_path / "page.md"
    page.write_text("```sh\nsudo true\n```")
    with pytest.raises(ValueError, match="sudo"):
        read_steps(page)
    page.write_text("<!-- not run: needs sudo -->\n```sh\nsudo true\n```")
    assert read_steps(page) == []
