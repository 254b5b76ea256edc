"""The manual holds together: its links resolve, and the README leads to every page."""

import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]


def parsed(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each relative link or image."""
    for block in parsed(page):
        for token in block.children or ():
            if address := token.attrGet("href") or token.attrGet("src"):
                url = urlsplit(address)
                if not url.scheme:
                    file = (page.parent / unquote(url.path)).resolve() if url.path else page
                    yield file, unquote(url.fragment)


def anchors(page):
    """Of its headings, spelled as GitHub does."""
    for opening, heading in pairwise(parsed(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            yield re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]
    assert not broken


def test_every_page_is_reachable_from_the_readme():
    unreached, to_read = set(PAGES) - {README}, [README]
    while to_read:
        found = unreached & {file for file, _ in links(to_read.pop())}
        unreached -= found
        to_read += found
    assert not unreached


def test_the_pages_that_example_files_name_exist():
    examples = [*(ROOT / "config").glob("*.toml"), *(ROOT / "deploy").rglob("*.*")]
    texts = [file.read_text(encoding="utf-8") for file in examples if file.suffix != ".pyc"]
    named = set(re.findall(r"docs/[\w/-]+\.md", "\n".join(texts)))
    assert named
    assert not [name for name in named if not (ROOT / name).is_file()]
