"""Every link inside the repository leads to a file, and to a heading if it names one."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from repository import ROOT, files, parse

HTML_LINK = re.compile(r'\b(?:href|src)="([^"]+)"')
HTML_ANCHOR = re.compile(r'\b(?:id|name)="([^"]+)"')
# A path that goes on to the left, as in a URL, is another project's.
PAGE_IN_SOURCE = re.compile(r"(?<![\w/-])(?:\.\./)*(docs/[\w/.-]+\.md(?:#[\w-]+)?)")


def links(page: Path) -> Iterator[str]:
    for block in parse(page):
        for token in [block, *(block.children or [])]:
            if token.type in ("link_open", "image"):
                yield str(token.attrs.get("href", token.attrs.get("src")))
            elif token.type.startswith("html_"):
                yield from HTML_LINK.findall(token.content)


@cache
def anchors(page: Path) -> set[str]:
    headings = {str(token.attrs["id"]) for token in parse(page) if token.type == "heading_open"}
    return headings | set(HTML_ANCHOR.findall(page.read_text(encoding="utf-8")))


def is_broken(page: Path, link: str) -> bool:
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return False
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    if not target.exists():
        return True
    return bool(url.fragment) and target.suffix == ".md" and unquote(url.fragment) not in anchors(target)


def test_links_in_pages() -> None:
    found = [(page, link) for page in files("*.md") for link in links(ROOT / page)]
    broken = [f"{page}: {unquote(link)}" for page, link in found if is_broken(ROOT / page, link)]
    assert found
    assert not broken, "\n".join(["broken links:", *broken])


def test_pages_named_in_source_files() -> None:
    found = [
        (source, link)
        for source in files(":!*.md")
        for link in PAGE_IN_SOURCE.findall((ROOT / source).read_text(encoding="utf-8", errors="replace"))
    ]
    broken = [f"{source}: {link}" for source, link in found if is_broken(ROOT / "README.md", link)]
    assert found
    assert not broken, "\n".join(["no such page or heading:", *broken])


def test_a_missing_file_or_heading_is_noticed(tmp_path: Path) -> None:
    page = tmp_path / "page.md"
    page.write_text(
        "# A `job`'s runs\n\n## 第一步\n\n"
        "| [a](#a-jobs-runs) | [b](page.md#第一步) | [c](https://example.com/none) |\n|---|---|---|\n"
        '| [d](#runs) | ![e](none.png) | <img src="none.svg"> |\n',
        encoding="utf-8",
    )
    assert [link for link in links(page) if is_broken(page, link)] == ["#runs", "none.png", "none.svg"]
