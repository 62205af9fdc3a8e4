"""The repository's files, and its Markdown as GitHub reads it."""

import subprocess
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin

ROOT = Path(__file__).resolve().parents[2]
MARKDOWN = MarkdownIt().enable("table").use(anchors_plugin, max_level=6)


def files(*patterns: str) -> list[str]:
    """Lists what Git tracks, and new files too, so that a page can be checked before it is committed."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return sorted({name for name in names if (ROOT / name).is_file()})


def parse(page: Path) -> list[Token]:
    return MARKDOWN.parse(page.read_text(encoding="utf-8"))
