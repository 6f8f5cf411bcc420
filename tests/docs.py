"""The code blocks of the README and the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{file.name}" for file in (ROOT / "docs").glob("*.md"))]


def blocks(language, *pages):
    text = "\n".join((ROOT / page).read_text() for page in pages or PAGES)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(*pages):
    return [line for block in blocks("sh", *pages) for line in block.splitlines() if line.startswith("probid")]
