"""Runs `mypy --strict` on the docs' examples, on examples/ and on a user's ordinary lines.

python .ci/check_user_types.py [PAGE ...]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def script(page):
    """A page's examples, each on the lines where the page has it."""
    text, lines = page.read_text("utf-8"), []
    for block in BLOCK.finditer(text):
        lines += [""] * (text.count("\n", 0, block.start(1)) - len(lines)) + block[1].splitlines()
    return "".join(f"{line}\n" for line in lines)


def main(pages):
    with tempfile.TemporaryDirectory() as folder:
        files = [ROOT / ".ci" / "ordinary_use.py", *ROOT.glob("examples/*.py")]
        for page in pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
            files.append(Path(folder) / f"{page.stem.replace('-', '_')}_md.py")
            files[-1].write_text(script(page), "utf-8")
        # TensorFlow ships no types, so `tf.function` is an untyped decorator.
        flags = ["--strict", "--allow-untyped-decorators", "--explicit-package-bases"]
        return subprocess.run([sys.executable, "-m", "mypy", *flags, *files], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main([*map(Path, sys.argv[1:])]))
