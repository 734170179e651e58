import base64

import numpy as np
import pytest

from robotmem.api.viewing import drawing


def drawn(array, **choice):
    return drawing.drawn(array, drawing.Choice(**choice))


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


@pytest.mark.parametrize("rows", [slice(None), slice(0, 2)])
def test_only_the_columns_that_are_flags_throughout_are_stepped(rows):
    table = np.transpose([[0, 1, 1, 0], [-1, 1, 1, -1], [0, 1, 1, 0.5], [0, 1, np.nan, 1]])
    series = drawing.curves(table, np.arange(4), (), rows=rows)["series"]
    assert [one["is_stepped"] for one in series] == [True, True, False, False]


@pytest.mark.parametrize("shape", [(500, 6), (6, 500), (1, 500, 6)])
def test_a_table_has_a_curve_for_each_channel(shape):
    curves = drawn(np.zeros(shape))["curves"]
    assert (curves["length"], len(curves["series"])) == (500, 6)


@pytest.mark.parametrize(
    ("shape", "way"),
    [
        ((200, 39), "curves"),
        ((50, 5, 3), "curves"),
        ((30, 21, 3), "curves"),
        ((60, 33, 3), "curves"),
        ((50, 1024, 3), "curves"),
        ((50, 4, 4), "curves"),
        ((50, 3, 3), "curves"),
        ((50, 6, 7), "curves"),
        ((48, 64), "heat"),
        ((50, 8, 8), "heat"),
        ((4, 4), "numbers"),
        ((3, 3), "numbers"),
        ((3, 4), "numbers"),
        ((6, 6), "numbers"),
        ((2, 4, 4), "numbers"),
        ((32, 32, 3), "colour"),
        ((48, 64, 3), "colour"),
        ((3, 48, 64), "colour"),
        ((5, 48, 64, 4), "colour"),
    ],
)
def test_the_likeliest_drawing_comes_first_and_each_other_can_be_had(shape, way):
    array = np.random.default_rng(0).random(shape)
    first, *others = drawn(array)["ways"]
    assert first == way
    assert others
    assert [drawn(array, way=other)["way"] for other in others] == others


def test_numbers_keep_their_own_digits_and_gain_none():
    (single,) = drawn(np.float32([0.1, -122.41941]))["curves"]["series"]
    assert single["low"] == [0.1, -122.41941]
    stamps = drawn(1_750_000_000_000_000_007 + np.arange(3))["curves"]
    assert (stamps["base"], stamps["series"][0]["low"]) == ("1750000000000000007", [0, 1, 2])


def test_a_route_of_poses_is_that_of_their_translations():
    poses = np.tile(np.eye(4), (3, 1, 1))
    poses[:, :3, 3] = [[1, 9, 4], [2, 9, 6], [3, 9, 5]]
    assert drawn(poses, way="route")["route"]["lines"] == [[[1, 2, 3], [4, 6, 5]]]


@pytest.mark.parametrize("marked", [np.s_[0, 0], np.s_[:40], np.s_[:, 1:-1:2]])
@pytest.mark.parametrize("mark", [0, 65535])
def test_what_a_sensor_could_not_measure_does_not_flatten_the_scene(marked, mark):
    depth = np.tile(np.arange(5000, 5100, dtype=np.uint16), (60, 1))
    depth[marked] = mark
    images = drawn(depth)["images"]
    assert np.ptp(pixels(images)[depth != mark]) > 100
    assert mark in images["scale"]


def test_a_shrunk_image_that_is_mostly_gaps_keeps_its_few_values():
    sparse = np.full((700, 700), np.nan)
    sparse[[101, 301], 201] = 1, 2
    levels = pixels(drawn(sparse)["images"])
    assert (levels[50, 100], levels[150, 100], np.count_nonzero(levels)) == (1, 255, 2)


def test_a_shrunk_heat_map_keeps_a_hot_cell_a_cold_cell_and_a_hole():
    depth = np.zeros((1280, 1280))
    depth[101, 201], depth[301, 401], depth[1, 1] = 5, -5, np.nan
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
    photo = np.random.default_rng(0).integers(20, 200, (40, 60, 3), np.uint8)
    for form in photo, photo / 255, photo.transpose(2, 0, 1), photo.tolist():
        assert (pixels(drawn(np.array(form))["images"])[..., :3] == photo).all()


def test_a_hill_on_a_plain_keeps_its_top():
    hill = np.exp(-((np.indices((64, 64)) - 32) ** 2).sum(0) / 100)
    assert drawn(hill)["images"]["scale"][-1] == 1


@pytest.mark.parametrize("noise", [0, 0.002, 0.02])
@pytest.mark.parametrize("strays", [[50], [0, 65535], [3.4e38], np.linspace(3, 90, 12)], ids=len)
def test_a_small_subject_stands_out_beside_stray_pixels(noise, strays):
    depth = np.random.default_rng(0).normal(0.8, noise, (100, 100))
    depth[:5, :5], depth[50, :3], depth[99, : len(strays)] = 0.55, 0.12, strays
    levels = pixels(drawn(depth)["images"]).astype(int)
    fingers, mug, table = levels[50, 0], levels[0, 0], np.median(levels)
    assert mug - fingers > 15
    assert table - mug > 15
    assert levels[99, len(strays) - 1] == 255


def test_one_contact_stands_out_from_the_noise_of_a_pad_and_each_label_of_a_mask():
    pad = np.random.default_rng(0).normal(0, 0.01, (16, 16))
    pad[3, 4] = 5
    *rest, contact = np.sort(pixels(drawn(pad)["images"]), None)
    assert contact - rest[-1] > 80
    mask = np.zeros((90, 90), np.uint8)
    mask[0, :3] = 1, 2, 255
    assert np.diff(np.unique(pixels(drawn(mask)["images"]))).min() > 15


def test_the_reader_can_set_the_ends_of_a_linear_scale():
    images = drawn(np.arange(100.0).reshape(10, 10), is_linear=True, high=10)["images"]
    assert (images["scale"], pixels(images)[0, 5], pixels(images)[1:].min()) == (
        [0, 5, 10],
        128,
        255,
    )
