"""Writes measured figures into the documentation."""

import re
from collections.abc import Iterable
from pathlib import Path


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def rewrite(page: Path | None, section: str, text: str) -> None:
    """Print the text, and put it between the page's two marks for this section."""
    print(text)
    if page:
        between = re.compile(f"(?<=<!-- {section} -->\n).*(?=<!-- end of {section} -->)", re.S)
        content, found = between.subn(lambda _: text, page.read_text(encoding="utf-8"))
        if not found:
            raise ValueError(f"{page} has no marks for {section}.")
        page.write_text(content, encoding="utf-8")


def write_section(page: Path | None, section: str, text: str) -> None:
    """Put the text between the section's two marks, which are added at the end if need be."""
    if page is None:
        return
    start, end = f"<!-- {section} -->\n", f"<!-- end of {section} -->\n"
    content = page.read_text(encoding="utf-8")
    if start not in content:
        content += f"\n{start}{end}"
    before, after = content.partition(start)[0], content.partition(end)[2]
    page.write_text(before + start + text + end + after, encoding="utf-8")
