"""A perception's arrays, drawn so that they mislead about nothing."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.viewer.page.acts import enter

pytestmark = pytest.mark.slow

PIXELS = """(canvas, places) => places.map(([row, column]) =>
  [...canvas.getContext('2d').getImageData(column, row, 1, 1).data])"""


def figure(page, path):
    return page.locator("figure", has=page.get_by_role("heading", name=path, exact=True))


def pixels(page, path, *places):
    return page.get_by_label(f"Image of {path}").evaluate(PIXELS, [list(each) for each in places])


def test_an_image_shows_its_scene_its_range_and_its_gaps(memory, visit):
    depth = np.tile(np.arange(500, 564, dtype=np.uint16), (48, 1))
    depth[9, 9] = 65535
    photo = np.full((48, 64, 3), [0.8, 0.4, 0.2], np.float32)
    photo[9, 9] = 1.045
    wide, tinted = np.tile(np.arange(700.0), (400, 1)), np.full((400, 700, 3), 0.5)
    wide[:, 301] = tinted[:, 301] = np.nan
    memory.save_perception(
        "a view", data={"depth": depth, "photo": photo, "wide": wide, "tinted": tinted}
    )
    page = visit("memory?id=1")

    dark, light = [38, 20, 84, 255], [252, 232, 60, 255]
    nearest, farthest, stray = pixels(page, "depth", (0, 0), (0, 63), (9, 9))
    assert (nearest, stray) == (dark, light)
    assert farthest[1] > dark[1] + 100
    box = page.get_by_label("Image of depth").bounding_box()
    for row, column, value in (9, 9, 65535), (40, 3, 503):
        place = {"x": (column + 0.5) * box["width"] / 64, "y": (row + 0.5) * box["height"] / 48}
        page.get_by_label("Image of depth").hover(position=place)
        expect(figure(page, "depth")).to_contain_text(f"{value} at row {row}, column {column}")
    assert pixels(page, "photo", (0, 0)) == [[204, 102, 51, 255]]
    expect(figure(page, "photo")).to_contain_text("from 0.2 to 1.045")
    for path in "wide", "tinted":
        assert [alpha for *_, alpha in pixels(page, path, (5, 149), (5, 150))] == [255, 0]
    expect(figure(page, "wide")).to_contain_text("400 values are missing")

    figure(page, "depth").get_by_label("Scale", exact=True).select_option(label="Linear scale")
    enter(page, "Highest of the scale", "563")
    expect(figure(page, "depth").locator(".ramp span")).to_have_text(["500", "531.5", "563"])
    assert pixels(page, "depth", (0, 0), (0, 63)) == [dark, light]


def test_small_matrices_are_written_out_and_very_wide_rows_draw(memory, visit):
    pose = np.eye(4)
    pose[:2] = [[6.1e-17, -0.999999998, 0, 0.25], [1, 0, 0, 1250.5]]
    scan = np.random.default_rng(0).integers(0, 255, (9, 600_000), np.uint8)
    camera = [[615.2, 0, 320], [0, 615.2, 240], [0, 0, 1]]
    data = {"pose": pose, "camera": camera, "scan": scan, "q": np.arange(9)}
    memory.save_perception("a scan", data=data, context={"trajectory": {}})
    page = visit("memory?id=1")
    expect(figure(page, "pose").locator("tr").first.locator("td")).to_have_text(
        ["0", "-1", "0", "0.25"]
    )
    expect(figure(page, "camera").locator("td").first).to_have_text("615.2")
    expect(page.get_by_label("Curves of scan")).to_be_visible()
    visit("session?play=1")
    enter(page, "Columns", "599999")
    expect(page.get_by_title("[599999]")).to_have_text(f"[599999]{scan[0, -1]}")
    assert page.locator("option").count() < 100


def test_poses_and_positions_are_curves_with_a_choice_that_the_address_keeps(memory, visit):
    poses, words = np.tile(np.eye(4), (50, 1, 1)), [f"joint {i}" for i in range(41)]
    poses[:, 0, 3] = -122.4194 + np.arange(50) / 1e4
    tips = np.random.default_rng(0).random((50, 5, 3))
    memory.save_perception("a reach", data={"poses": poses, "tips": tips, "words": words})
    page = visit("memory?id=1")
    assert all(f'"{word}"' in page.locator("main").text_content() for word in words)
    expect(figure(page, "tips").locator("[aria-pressed]")).to_have_count(15)
    page.get_by_label("Curves of poses").press("End")
    expect(page.get_by_title("[0, 3] x")).to_contain_text("-122.4145")

    page.get_by_title("[0, 3] x").click()
    figure(page, "tips").get_by_label("Draw as").select_option("route")
    figure(page, "tips").get_by_label("Up", exact=True).select_option("2")
    page.reload()
    expect(page.get_by_label("Route of tips")).to_be_visible()
    expect(figure(page, "tips").get_by_label("Up", exact=True)).to_have_value("2")
    expect(page.get_by_title("[0, 3] x")).to_have_attribute("aria-pressed", "false")


def test_every_array_and_every_column_can_be_reached(memory, visit):
    data = {f"s{i}": np.arange(8) for i in range(24)} | {"scan": np.tile(np.arange(70), (300, 1))}
    memory.save_perception("a scan", data=data)
    scan = figure(visit("memory?id=1"), "scan")
    scan.get_by_role("button", name="Draw").click()
    scan.get_by_label("Draw as").select_option("curves")
    expect(scan).to_contain_text("Columns 0 to 63 of 70")
    scan.get_by_label("Columns", exact=True).select_option("64")
    expect(scan.get_by_title("[69]")).to_have_text("[69]69")
