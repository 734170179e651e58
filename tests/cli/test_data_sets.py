import json

from tests.datasets.sources import CAMERAS, lerobot


def test_a_data_set_goes_into_a_collection_and_a_choice_comes_out(cli, out, tmp_path):
    root = lerobot(tmp_path / "cups", "v3.0", CAMERAS)
    next(root.glob("videos/wrist/*/*")).unlink()
    ran = cli("import", "cups", "--collection", "demos")
    assert ran.out == "Imported: 3 memories added, 3 sessions added.\n"
    assert "Missing from" in ran.err
    assert "videos/wrist/chunk-000/file-000.mp4" in ran.err

    good = ["--format", "lerobot", "--filter", '{"trajectory.success": true}']
    assert "found none" in cli("export", "good", *good).error
    assert "Exported 2 episodes" in out("export", "good", *good, "--collection", "demos")
    assert json.loads((tmp_path / "good/meta/info.json").read_text())["total_frames"] == 19
    assert "found none" in cli("export", "some.jsonl", "--collection", "other").error
    assert "Exported 3 memories" in out("export", "some.jsonl", "--collection", "demos")
    assert "every collection" in cli("import", "some.jsonl", "--collection", "demos").error
    assert "expected a ROS bag" in cli("import", "cups", "--topic", "/joints").error
