#!/usr/bin/env bash
# Installs the committed project outside the checkout, from a wheel and from a git URL, and uses it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
unset PYTHONDONTWRITEBYTECODE  # With --no-compile, each command would compile its imports again.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python3 -m venv env
env/bin/pip wheel -q --no-deps "$checkout"
for source in "$work"/robotmem-*.whl "git+file://$checkout"; do
    env/bin/pip install -q --no-compile "$source"
    rm -f store.db*
    env/bin/robotmem --db store.db learn "grasp the cup by its handle" >/dev/null
    env/bin/robotmem --db store.db recall "hold a mug" --json | grep -q '"mode": "hybrid"'
    env/bin/python "$checkout/examples/episode.py" >/dev/null
    env/bin/mia memory search "Is Oslo bigger than Bergen?" | grep -q '"found"'
    env/bin/robotmem demo >/dev/null
    env/bin/python -c "import robotmem.viewer"
    env/bin/pip uninstall -q -y robotmem
    echo "Installed and used: $source"
done
if env/bin/pip show -q torch 2>/dev/null; then
    echo "A plain install must not pull in torch." >&2
    exit 1
fi
