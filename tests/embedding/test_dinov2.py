import numpy as np
import pytest

from robotmem import RobotMemory

pytestmark = pytest.mark.slow


def test_dinov2_finds_a_frame_in_other_light_and_from_further_right():
    pytest.importorskip("transformers")
    from examples.dinov2 import DinoV2

    y, x = np.mgrid[:120, :160]
    patterns = [x // 10 % 2, np.hypot(x - 80, y - 60) < 30, (x // 10 + y // 10) % 2]
    frames = (40 + 200 * np.stack(patterns)[..., None] * [1, 0.5, 0]).astype(np.uint8)
    with RobotMemory(":memory:", embedder=None, frame_encoder=DinoV2()) as memory:
        memory.save_perception("Three tablecloths", "visual", {"camera": frames})
        found = memory.nearest("$data.camera", (frames[:, :, 10:] * 0.7).astype(np.uint8))
    assert found["steps"].tolist() == [[0], [1], [2]]
