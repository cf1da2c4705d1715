"""A MkDocs hook that gives the site a page for what lies outside docs/, so that links work there and in a clone."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files, InclusionLevel

DOCS = Path(__file__).resolve().parent.parent
ROOT = DOCS.parent
PAGES = {
    ROOT / "README.md": "index.md",
    ROOT / "CONTRIBUTING.md": "contributing.md",
    ROOT / "CHANGELOG.md": "changelog.md",
}
LINK = re.compile(r"(?ms)^```.*?^```|\]\(([\w./-]+)(?=[#)])")  # A fence is matched only to be skipped.


def listing(path: Path) -> str:
    """A page that shows a file, or the Python files of a folder."""
    title = f"# {path.relative_to(ROOT).as_posix()}\n\n"
    if path.is_dir():
        return title + "".join(f"#{listing(file)}" for file in sorted(path.glob("*.py")))
    return f"{title}````{'python' if path.suffix == '.py' else 'text'}\n{path.read_text('utf-8')}````\n\n"


def on_files(files: Files, config: Any) -> None:
    listed: dict[str, Path] = {}

    def relinked(path: Path) -> str:
        def link(match: re.Match[str]) -> str:
            if not match[1] or not (target := (path.parent / match[1]).resolve()).exists():
                return match[0]
            if target.is_relative_to(DOCS):
                return f"]({target.relative_to(DOCS).as_posix()}"
            if target not in PAGES:
                listed[page := f"source/{target.relative_to(ROOT).as_posix()}.md"] = target
                return f"]({page}"
            return f"]({PAGES[target]}"

        return LINK.sub(link, path.read_text("utf-8"))

    for path in DOCS.glob("*.md"):
        files.src_uris[path.name].content_string = relinked(path)
    for path, page in PAGES.items():
        files.append(File.generated(config, page, content=relinked(path)))
    for page, path in listed.items():
        files.append(File.generated(config, page, content=listing(path), inclusion=InclusionLevel.NOT_IN_NAV))
