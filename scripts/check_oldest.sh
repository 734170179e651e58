#!/usr/bin/env bash
# Runs the tests that lean most on the versions of Python, numpy and SQLite, on Python 3.10 with the
# lowest version of each dependency that pyproject.toml allows.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONDONTWRITEBYTECODE  # uv compiles nothing, so each process would do it again.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

find_python() {
    # Each is tried, because pyenv's shim is on the PATH even when it leads nowhere.
    for python in python3.10 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.10.*/bin/python; do
        "$python" -c 'import sys; print(sys.executable)' 2>/dev/null && return
    done
    if ! command -v micromamba >/dev/null; then
        echo "Expected Python 3.10, or micromamba to fetch it, found neither." >&2
        return 1
    fi
    micromamba create -qy -p "$work/python" --override-channels -c conda-forge python=3.10 >&2
    echo "$work/python/bin/python"
}

python=$(find_python)
"$python" -m venv "$work/tools"
"$work/tools/bin/pip" install -q uv
uv=$work/tools/bin/uv

# Without the mcp extra, which would raise pydantic and uvicorn above their bounds.
"$uv" venv -q -p "$python" "$work/lowest"
"$uv" pip install -q -p "$work/lowest" --resolution lowest-direct -e ".[test,formats,gymnasium,postgres]"
"$work/lowest/bin/python" -c 'import numpy; assert numpy.__version__.startswith("1.26.")'
"$work/lowest/bin/pytest" -n auto tests/{agents,contract,datasets,formats,index,search} \
    tests/{cli/test_calls,embedding/test_onnx,mia/test_similarity,viewer/test_server}.py \
    tests/{integrations/test_gymnasium,machines/test_forking,test_recorder,test_signatures}.py

# What a user of ROS 2 Humble gets: its pytest and numpy 1, and the newest of the rest.
"$uv" venv -q -p "$python" "$work/humble"
"$uv" pip install -q -p "$work/humble" . "numpy<2" pytest==6.2.5 pluggy==0.13.0 pytest-xdist==2.5.0
"$work/humble/bin/pytest" -c /dev/null --rootdir . --noconftest -p no:cacheprovider \
    tests/integrations/test_pytest_plugin.py
