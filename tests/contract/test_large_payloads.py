"""Images are compressed in the store, and a large payload streams."""

import json
import tracemalloc

import numpy as np
import pytest

from robotmem import ValidationError
from robotmem.core.payloads import encode_payload


def film(steps=30, side=96):
    down, across = np.mgrid[:side, :side]
    scene = np.stack([2 * across, 2 * down, across + down], -1)
    noise = np.random.default_rng(0).integers(0, 2, (steps, *scene.shape))
    return (scene + noise).astype(np.uint8)


def sql(memory, statement):
    found = []
    memory._runtime.store.reshape(lambda db: found.extend(db.rows(statement)), 15)
    return found


def stored_bytes(memory):
    return sql(memory, "SELECT sum(length(data)) FROM payload_pieces")[0][0]


IMAGES = {
    "a film": film,
    "channels first": lambda: film().transpose(0, 3, 1, 2),
    "a list of frames": lambda: list(film(300, 20)),
    "a dict for each step": lambda: [{"rgb": frame, "q": np.ones(3)} for frame in film()],
    "depth in millimetres": lambda: film(1, 301)[0, ..., 0].astype(">u2") * 7,
    "floats with NaN": lambda: np.where(film() > 150, np.nan, film() / 255).astype(np.float32),
}


@pytest.mark.parametrize("kind", IMAGES)
def test_images_take_less_room_and_come_back_exactly(memory, kind):
    data = {"camera": IMAGES[kind](), "reward": np.arange(5.0)}
    saved = memory.save_perception("the wrist camera", data=data)["memory_id"]
    assert encode_payload(memory.get(saved)["data"]) == encode_payload(data)
    assert stored_bytes(memory) < len(encode_payload(data)) / 2
    assert memory.check()["ok"]


def test_noise_takes_no_more_room_than_its_bytes(memory):
    noise = np.random.default_rng(0).integers(0, 256, (9, 100, 100, 3), np.uint8)
    memory.save_perception("static", data=noise)
    assert stored_bytes(memory) == noise.nbytes


def test_a_damaged_piece_is_found_and_spares_other_arrays(memory, tmp_path):
    saved = memory.save_perception("a push", data={"q": np.ones(9000), "camera": film()})
    sql(memory, "UPDATE payload_pieces SET data = substr(data, 1, 900) WHERE stride > 0")
    assert "its payload cannot be read" in str(memory.check()["problems"])
    assert memory.get(saved["memory_id"], keys=["q"])["data"]["q"].sum() == 9000
    for call in (lambda: memory.get(saved["memory_id"]), lambda: memory.export(tmp_path / "x")):
        with pytest.raises(ValidationError, match=r"memory 1: .*damaged piece"):
            call()


def peak_of(call, *arguments):
    tracemalloc.start()
    try:
        call(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_no_more_than_one_payload_is_held_at_a_time(open_memory, new_db, tmp_path):
    memory = open_memory()
    scans = np.random.default_rng(0).random((2, 4, 1 << 20))
    for scan in scans:
        memory.save_perception("a long scan", data=list(scan))
    imported, fleet, size = open_memory(new_db()), new_db(), scans[0].nbytes
    assert peak_of(memory.export, tmp_path / "all.jsonl") < size / 2
    assert peak_of(imported.import_, tmp_path / "all.jsonl") < 1.5 * size
    assert peak_of(memory.sync, fleet) < 1.5 * size
    for target in (imported, open_memory(fleet)):
        assert np.array_equal(target.get(2)["data"], scans[1])


REWRITTEN = {
    "as it is": lambda line: line,
    "sorted and spaced": lambda line: json.dumps(json.loads(line), sort_keys=True) + "\r",
    "slashes escaped": lambda line: line.replace("/", "\\/"),
    "one slash escaped": lambda line: "\\/".join(line.rsplit("/", 1)),
    "long spaces": lambda line: line.replace(',"data":', "," + " " * (4 << 20) + '"data":'),
}


@pytest.fixture
def exported(memory, tmp_path):
    def export(data):
        memory.save_perception('a "data":" scan', data=data)
        memory.export(tmp_path / "all.jsonl")
        return tmp_path / "all.jsonl"

    return export


@pytest.mark.any_store
@pytest.mark.parametrize("how", REWRITTEN)
def test_a_long_line_may_be_any_json(exported, open_memory, new_db, how):
    data = np.random.default_rng(0).bytes(2_000_000 + list(REWRITTEN).index(how))
    path = exported(data)
    path.write_text("\n".join(map(REWRITTEN[how], path.read_text().splitlines())))
    target = open_memory(new_db())
    target.import_(path)
    assert target.get(1)["data"] == data


@pytest.mark.any_store
@pytest.mark.parametrize("middle", ["", "AAA!", "AA==", "AAAAAAAA", "AAA"])
def test_damage_deep_in_a_long_line_is_refused_first(exported, open_memory, new_db, middle):
    path = exported(bytes(5_000_000))
    text = path.read_text()
    path.write_text(text[:6_000_000] + middle + text[6_000_004:])
    target = open_memory(new_db())
    with pytest.raises(ValidationError, match=r"line 2: data: expected .* Nothing was imported"):
        target.import_(path)
    assert target.count() == 0
