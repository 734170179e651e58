import subprocess
import sys

import pytest

from robotmem import RobotMemory

pytestmark = pytest.mark.slow

WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(["av", "h5py", "pyarrow", "rosbags"]))
from robotmem.cli import main
sys.exit(main())
"""


@pytest.mark.parametrize(
    ("arguments", "file"),
    [
        (["import", "set"], "set/meta/info.json"),
        (["import", "set"], "set/data/metadata.json"),
        (["import", "set"], "set/metadata.yaml"),
        (["import", "set/lift.hdf5"], "set/lift.hdf5"),
        (["export", "out", "--format", "minari"], "unused"),
    ],
)
def test_the_extra_is_named(tmp_path, arguments, file):
    RobotMemory(embedder=None).close()
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).touch()
    command = [sys.executable, "-c", WITHOUT, *arguments]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 1
    assert (
        'needs the [formats] extra. In your clone of robotmem, run: pip install ".[formats]"'
        in ran.stderr
    )
