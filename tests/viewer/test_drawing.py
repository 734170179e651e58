import base64

import numpy as np
import pytest

from robotmem.viewer.drawing import drawn


def pixels(images, frame=0):
    flat = np.frombuffer(base64.b64decode(images["frames"][frame]["pixels"]), np.uint8)
    return flat.reshape(images["height"], images["width"], -1).squeeze()


def test_a_thinned_curve_keeps_each_peak_and_dip_in_its_place():
    signal = np.zeros(1_000_003)
    signal[[123_457, 123_458, -1]] = 50, -70, 9
    curves = drawn(signal)["curves"]
    (series,) = curves["series"]
    run = 123_457 // curves["stride"]
    assert len(series["low"]) <= 800
    assert (series["high"][run], series["low"][run], series["high"][-1]) == (50, -70, 9)


def test_one_missing_sample_in_a_long_curve_is_marked_and_hides_no_neighbour():
    signal = np.ones(80_000)
    signal[[250, 251]] = np.nan, 7
    signal[1000:1100] = np.inf
    (series,) = drawn(signal)["curves"]["series"]
    assert series["gaps"] == [2, 10]
    assert (series["high"][2], series["high"][10]) == (7, None)


@pytest.mark.parametrize("shape", [(500, 6), (6, 500), (1, 500, 6)])
def test_a_table_has_a_curve_for_each_channel(shape):
    result = drawn(np.zeros(shape))
    assert (result["curves"]["length"], len(result["curves"]["series"])) == (500, 6)
    assert not result["prefers_image"]


def test_a_shrunk_heat_map_keeps_a_hot_cell_a_cold_cell_and_a_hole():
    depth = np.zeros((1280, 1280))
    depth[101, 201], depth[301, 401], depth[:2, :2] = 5, -5, np.nan
    images = drawn(depth)["images"]
    levels = pixels(images)
    assert images["range"] == [-5, 5]
    assert (levels[50, 100], levels[150, 200], levels[0, 0], levels[9, 9]) == (255, 1, 0, 128)


def test_a_sequence_of_heat_maps_shows_the_frame_with_the_peak():
    touch = np.zeros((1000, 8, 8), np.uint16)
    touch[437, 2, 2] = 900
    images = drawn(touch)["images"]
    assert 437 in [frame["number"] for frame in images["frames"]]
    assert (images["count"], len(images["frames"]), images["range"]) == (1000, 12, [0, 900])


def test_colours_are_the_same_in_bytes_in_fractions_and_with_channels_first():
    photo = np.random.default_rng(0).integers(20, 200, (6, 9, 3), np.uint8)
    for form in photo, photo / 255, photo.transpose(2, 0, 1), photo.tolist():
        assert (pixels(drawn(np.array(form))["images"])[..., :3] == photo).all()
