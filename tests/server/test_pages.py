"""Do each page's main jobs in Chromium."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from faceproof.media.images import write_image
from tests.support.photos import eileen, grace, scene, variant, write_clip
from tests.support.server import TOKEN, serve_command, serving

pytestmark = pytest.mark.slow
expect.set_options(timeout=90_000)

HOSTILE = '<img src=x onerror="document.title=1">'
# The answer is read beforehand, so that the page has dealt with it when `release` returns.
HOLD_BACK_ONE_ANSWER = """(path) => {
  const original = fetch;
  window.fetch = async (address, options) => {
    if (!address.startsWith(path)) return original(address, options);
    window.fetch = original;
    const response = await original(address, options), body = await response.json();
    await new Promise((resume) => {
      window.release = () => new Promise((done) => { resume(); setTimeout(done); });
    });
    return Object.assign(response, { json: async () => body });
  };
}"""


@contextmanager
def visiting(browser, link, width=1280):
    """Yield a page that must fit the screen, load nothing from elsewhere and raise no error."""
    context = browser.new_context(viewport={"width": width, "height": 800}, permissions=["camera"])
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request",
        lambda request: (
            request.url.startswith((link.partition("?")[0], "blob:", "data:")) or problems.append(request.url)
        ),
    )
    page.goto(link)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not problems
    context.close()


@pytest.fixture
def page(browser, gallery, recognizer):
    with serving(recognizer) as api, visiting(browser, f"{api.address}?token={TOKEN}") as opened:
        yield opened


def go(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def answer(page, name):
    page.get_by_role("dialog").get_by_label("Name", exact=True).fill(name)
    page.keyboard.press("Enter")


@contextmanager
def answered_late(page, path, ask):
    """Let `ask` request the path, and hold back the server's answer until the block ends."""
    page.evaluate(HOLD_BACK_ONE_ANSWER, path)
    ask()
    page.wait_for_function("() => 'release' in window")
    yield
    page.evaluate("release()")


def test_a_pair_is_compared_and_degraded_by_keyboard_on_a_phone(browser, gallery, recognizer):
    write_image("other.png", variant(grace(), 1))
    with serving(recognizer) as api, visiting(browser, api.address, 375) as page:
        for token, text in (("wrong", "not this server's token"), (TOKEN, "Is it the same person?")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(text)).to_be_visible()
        page.get_by_label("First photo").set_input_files("grace.png")
        page.get_by_label("Second photo").set_input_files("blank.png")
        expect(page.get_by_text("No face was found in blank.png")).to_be_visible()
        page.get_by_label("Second photo").set_input_files("other.png")
        expect(page.get_by_role("heading", name="Match", exact=True)).to_be_visible()
        page.get_by_label("Condition").select_option("defocus")
        page.get_by_label("Second model").select_option("dlib-robust")
        expect(page.locator(".trial .title")).to_contain_text(["with defocus of", "dlib-robust"])
        picture = page.get_by_alt_text("The second photo, degraded").first
        unaltered = picture.get_attribute("src")
        page.get_by_label("Strength", exact=True).press("End")
        expect(page.locator(".trial").first.locator("strong.bad")).to_be_visible()
        assert picture.get_attribute("src") != unaltered
        expect(page.locator(".chart .breaking").first).to_be_attached()
        expect(page.locator(".heat canvas")).to_have_count(2)


def test_unknown_faces_are_named_in_a_photo_a_video_and_the_camera(page, gallery):
    go(page, "Identify")
    found = page.locator(".found h3")
    write_clip("clip.mp4", [scene((person(), 100, 20)) for person in [eileen] * 4 + [grace] * 4])
    starts = (
        (lambda: page.get_by_label("Photo or video").set_input_files("both.png"), ["Grace", HOSTILE]),
        (lambda: page.get_by_label("Photo or video").set_input_files("clip.mp4"), [HOSTILE, "Grace"]),
        (lambda: press(page, "Use the camera"), [HOSTILE]),
    )
    for start, names in starts:
        start()
        press(page, "Name Unknown 1")
        answer(page, HOSTILE)
        expect(found).to_have_text(names)
        expect(page.locator(".timeline")).to_have_count(2 if names[-1] == "Grace" else 0)
        assert gallery.identify("eileen.png")[0].name == HOSTILE
        gallery.remove(HOSTILE)
    assert page.title().startswith("Identify")


def test_people_are_enrolled_corrected_and_erased(page, gallery):
    def counts():
        return {person.name: person.faces for person in gallery.people()}

    go(page, "People")
    page.get_by_label("Enrol someone").set_input_files(["both.png", "eileen.png", "blank.png"])
    answer(page, "Grace")
    for text in ("Enrolled 2 faces of Grace", "does not match", "No face was found"):
        expect(page.get_by_text(text)).to_be_visible()
    expect(page.get_by_text("No picture")).to_have_count(2)
    expect(page.get_by_alt_text("Face 1")).to_have_js_property("naturalWidth", 256)

    press(page, "Check for mistakes")
    expect(page.get_by_text("1 face may be under the wrong name")).to_be_visible()
    press(page, "Move face 3")
    answer(page, HOSTILE)
    expect(page.get_by_text("No face is doubted")).to_be_visible()
    page.get_by_label("Search by name").fill("IMG")
    expect(page.locator(".names span")).to_have_text([HOSTILE])
    page.locator(".names button").click()
    press(page, "Rename")
    answer(page, "Eileen")
    expect(page.get_by_role("heading", name="Eileen")).to_be_visible()
    press(page, "Merge")
    answer(page, "Grace")
    expect(page.locator(".faces li")).to_have_count(3)

    press(page, "Erase face 3")
    page.keyboard.press("Enter")  # The focus is on Cancel.
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert counts() == {"Grace": 3}
    for target, text in (("Erase face 3", "Erased face 3"), ("Erase", "Erased Grace")):
        press(page, target)
        press(page.get_by_role("dialog"), "Erase")
        expect(page.get_by_text(text)).to_be_visible()
    assert counts() == {}
    for name, flag in (("Sort", "--photos"), ("Audits", "--data")):
        go(page, name)
        expect(page.get_by_text(flag)).to_be_visible()


def test_a_late_answer_does_not_replace_the_person_who_was_chosen_since(page, gallery):
    gallery.add("Eileen", "eileen.png")
    go(page, "People")
    names, shown = page.locator(".names button"), page.get_by_role("heading", level=2)
    with answered_late(page, "v1/people/", names.filter(has_text="Grace").click):
        names.filter(has_text="Eileen").click()
        expect(shown).to_have_text("Eileen")
    assert shown.inner_text() == "Eileen"


def test_a_late_answer_does_not_undo_a_finished_sorting(browser, gallery, recognizer):
    write_image("album/1.png", grace())
    with (
        serving(recognizer, photos=Path("album")) as api,
        visiting(browser, f"{api.address}?token={TOKEN}") as page,
    ):
        expect(page.get_by_role("heading", name="Compare")).to_be_visible()
        shown = page.get_by_role("heading", level=2)
        with answered_late(page, "v1/groups?", lambda: go(page, "Sort")):
            press(page, "Sort the photos")
            expect(shown).to_have_text("Grace 1 face")
        assert shown.inner_text() == "Grace 1 face"


def test_a_folder_is_sorted_split_merged_and_enrolled(browser, gallery, recognizer):
    for number in (1, 2):
        write_image(f"album/{number}.png", variant(eileen(), number))
    shutil.copy("both.png", "album")
    with (
        serving(recognizer, photos=Path("album")) as api,
        visiting(browser, f"{api.address}?token={TOKEN}#sort") as page,
    ):
        press(page, "Sort the photos")
        titles = page.locator("section[aria-label] h2")
        expect(titles).to_have_text(["person-001 3 faces", "Grace 1 face"])
        unknown = page.get_by_role("region", name="person-001")
        unknown.get_by_role("checkbox").first.check()
        press(unknown, "Split off")
        answer(page, "Twin")
        expect(titles).to_have_count(3)
        press(page.get_by_role("region", name="Twin"), "Name or merge")
        answer(page, "person-001")
        expect(titles).to_have_count(2)
        press(unknown, "Enrol")
        answer(page, "Eileen")
        expect(page.get_by_text("Enrolled 3 faces of Eileen")).to_be_visible()
    assert gallery.identify("eileen.png")[0].name == "Eileen"


def test_the_demo_needs_no_photos_and_an_audit_is_cancelled_run_and_opened(browser, here):
    for name, person in (("grace", grace), ("eileen", eileen)):
        for number in (1, 2):
            write_image(f"two/{name}/{number}.png", variant(person(), number))
    with serve_command("--demo", "--data", "two") as (process, link), visiting(browser, link) as page:
        press(page, "Try one person")
        expect(page.get_by_role("heading", name="Match", exact=True)).to_be_visible()
        go(page, "Audits")
        press(page, "Start a full audit")
        press(page, "Cancel")
        expect(page.get_by_text("The audit was cancelled")).to_be_visible()
        press(page, "Start a quick audit")
        expect(page.get_by_text("The audit f")).to_contain_text("finished")
        with page.expect_popup() as report:
            page.get_by_role("link", name="Open the report").click()
        expect(report.value.get_by_role("heading", level=1)).to_be_visible()
        process.terminate()
        process.wait(30)
