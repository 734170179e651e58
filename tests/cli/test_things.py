def test_a_shell_observes_frame_by_frame_and_lists_the_changes(out):
    def observe(place):
        frame = f'[{{"name": "mug", "place": "{place}"}}]'
        return out("observe", frame, "--looked-at", place, "--model", "none")

    assert "appeared" in observe("desk")
    assert "No changes" in observe("desk")
    assert "Look again to confirm: mug" in observe("sink")
    assert "moved" in observe("sink")
    assert "mug is at sink" in out("changes", "--since", "1h")
    assert "share" in out("summarize", "--by", "place", "--over", "time", "--csv")


def test_a_frame_may_come_from_a_file(out, tmp_path):
    (frame := tmp_path / "frame.json").write_text('[{"name": "mug", "place": "sink"}]', "utf-8-sig")
    assert "mug is at sink" in out("observe", f"@{frame}", "--model", "none")
