"""A MkDocs hook that gives the site a page for each file or folder that is linked outside docs/.

A link such as `../examples/git/cohort.toml` works in a clone, but the site holds only docs/.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

OUTSIDE = re.compile(r"\]\(\.\./([^)#\s]+?)/?\)")
SHOWN_IN_A_FOLDER = {".py", ".ts", ".toml", ".yaml", ".json", ".jsonl", ".md", ".template"}
LANGUAGES = {".py": "python", ".jsonl": "json", ".template": "text"}
FENCE = "`" * 8  # longer than any fence in a file that is shown


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the pages. A path that does not exist gets none, so MkDocs reports its link as broken."""
    root = Path(config.docs_dir).parent
    pages = files.documentation_pages()
    for name in sorted({name for page in pages for name in OUTSIDE.findall(page.content_string)}):
        if (root / name).exists():
            files.append(
                File.generated(
                    config,
                    f"source/{name}.md",
                    content=listing(root, name),
                    inclusion=InclusionLevel.NOT_IN_NAV,
                )
            )
    for page in pages:
        page.content_string = OUTSIDE.sub(r"](source/\1.md)", page.content_string)
    return files


def listing(root: Path, name: str) -> str:
    """Return a page that shows one file, or the source files of one folder."""
    path = root / name
    parts = ["---\nsearch: { exclude: true }\n---", f"# `{name}`"]
    if path.is_file():
        return "\n\n".join([*parts, fenced(path)])
    for file in sorted(path.iterdir()):
        if file.suffix in SHOWN_IN_A_FOLDER:
            parts += [f"## `{file.name}`", fenced(file)]
    return "\n\n".join(parts)


def fenced(file: Path) -> str:
    """Return a file's text as a block of code."""
    language = LANGUAGES.get(file.suffix, file.suffix.lstrip("."))
    return f"{FENCE}{language}\n{file.read_text('utf-8').rstrip()}\n{FENCE}"
