#!/usr/bin/env bash
# Installs the package as users do, with no extras: from a wheel, and from git beside the oldest dependencies.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

# The lower bounds in pyproject.toml. They have wheels for Python 3.10 and 3.11 only.
oldest=("onnx==1.13.0" "numpy==1.23.2" "protobuf==3.20.2" "rich==13.0.0" "typing_extensions==4.1.0")
for python in ${PYTHON:-python3 python3.11 python3.10} ""; do
  if [ -z "$python" ]; then echo "set PYTHON to a Python 3.10 or 3.11" >&2; exit 1; fi
  if "$python" -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 10), (3, 11)))' 2>/dev/null; then break; fi
done

install() { "$1/bin/pip" install --quiet --no-compile "${@:2}"; }

works_with_no_extras() {
  cp "$root/examples/branches.onnxtxt" .
  "$1/bin/python" - <<'PYTHON'
import importlib.util, pathlib, sys
import shapeutils

package = pathlib.Path(shapeutils.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists(), package
assert not any(map(importlib.util.find_spec, ["onnxruntime", "tensorflow", "tf2onnx", "hypothesis"]))
assert str(shapeutils.analyze("branches.onnxtxt")["joined"]) == "float32[batch, past + seq, 4]"
PYTHON
  "$1/bin/shapeutils" infer branches.onnxtxt -o "$1.onnx" >/dev/null
  grep -qaF "past + seq" "$1.onnx"
  "$1/bin/shapeutils" show "$1.onnx" | grep -F "float32[batch, past + seq, 4]"
  status=0
  "$1/bin/shapeutils" check branches.onnxtxt 2>refusal.txt || status=$?
  grep -F "pip install onnxruntime" refusal.txt
  [ "$status" = 2 ]
}

echo "From a wheel, with the newest dependencies"
"$python" -m venv newest
newest/bin/pip wheel --quiet --no-deps --wheel-dir dist "$root"
install newest dist/shapeutils-*.whl
works_with_no_extras newest

echo "From git, with ${oldest[*]}"
"$python" -m venv oldest
install oldest "git+file://$root" "${oldest[@]}"
works_with_no_extras oldest

echo "Both say the same about onnx's operator tests"
models=$(echo oldest/lib/python*/site-packages/onnx/backend/test/data)
for venv in newest oldest; do
  "$venv/bin/python" "$root/.ci/describe_models.py" "$models" >"$venv.txt"
done
diff newest.txt oldest.txt

# The other tests need onnxruntime, or write their models in a syntax that the oldest onnx cannot parse.
echo "The tests that run on the oldest onnx"
install oldest pytest hypothesis "${oldest[@]}"
cp -r "$root/tests" "$root/examples" "$root/pyproject.toml" .
oldest/bin/pytest -q tests/test_algebra.py tests/onnx/test_dtypes.py \
  tests/cli/commands/test_explain.py tests/cli/options/test_input_option.py
