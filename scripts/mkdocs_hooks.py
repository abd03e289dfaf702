"""Brings the pages at the repository's root and the examples into the site, so that one link serves in both."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
ROOT_PAGES = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"]


def on_files(files, config):
    for path in [*[ROOT / name for name in ROOT_PAGES], *ROOT.glob("examples/*.py")]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))


def on_page_markdown(markdown, page, **_):
    """In the site, the root and docs/ are one folder."""
    if page.file.src_uri in ROOT_PAGES:
        return markdown.replace("](docs/", "](")
    to_docs = "../" * page.file.src_uri.count("/")
    return re.sub(rf"\]\({re.escape(to_docs)}\.\./", f"]({to_docs}", markdown)
