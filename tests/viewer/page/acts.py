"""What a reader does on a page."""

from playwright.sync_api import expect

# Where on a canvas the pixels of a theme's colour are, on average.
CENTRE_OF_COLOUR = """(canvas, name) => {
  const wanted = getComputedStyle(document.querySelector(`.legend .${name}`)).backgroundColor
    .match(/\\d+/g).map(Number);
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let [x, y, count] = [0, 0, 0];
  for (let i = 0; i < data.length / 4; i++) {
    if (data[4 * i + 3] < 200 || wanted.some((c, k) => Math.abs(data[4 * i + k] - c) > 8)) continue;
    [x, y, count] = [x + (i % width), y + Math.floor(i / width), count + 1];
  }
  return count ? { x: x / count, y: y / count } : null;
}"""


def dot(page, kind):
    canvas = page.locator("canvas").element_handle()
    found = f"([canvas, name]) => ({CENTRE_OF_COLOUR})(canvas, name)"
    return page.wait_for_function(found, arg=[canvas, kind]).json_value()


def contents(page):
    return page.locator("main .content")


def add_filter(page, path, operator, value):
    chips = page.locator(".condition").count()
    page.get_by_label("Filter path").fill(path)
    if operator:
        page.get_by_label("Filter operator").select_option(label=operator)
        page.get_by_label("Filter value").fill(value)
    page.get_by_role("button", name="Add filter").click()
    expect(page.locator(".condition")).to_have_count(chips + 1)


def press(page, name):
    within = page.get_by_role("dialog") if page.get_by_role("dialog").count() else page
    within.get_by_role("button", name=name, exact=True).click()


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")
