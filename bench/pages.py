"""Writes measured figures into the documentation."""

from pathlib import Path

from flash_elmo.diagnostics.bench.markdown import table

__all__ = ["rewrite", "table", "write_section"]


def rewrite(page: Path | None, section: str, text: str) -> None:
    """Print the text, and write it into the page."""
    print(text)
    write_section(page, section, text)


def write_section(page: Path | None, section: str, text: str) -> None:
    """Put the text between the section's two marks, which are added at the end if need be."""
    if page is None:
        return
    start, end = f"<!-- {section} -->\n", f"<!-- end of {section} -->"
    content = page.read_text(encoding="utf-8")
    if start not in content:
        content += f"\n{start}{end}\n"
    before, _, rest = content.partition(start)
    if end not in rest:
        raise ValueError(f"{page} has no mark for the end of {section}.")
    page.write_text(before + start + text + rest[rest.index(end) :], encoding="utf-8")
