"""Rapid input: key repeat, double clicks and a slow network."""

import random

import pytest
from playwright.sync_api import expect

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.patient import PatientDetails
from redlesion.services import access
from redlesion.services.intake import filing
from redlesion.services.reading import worklist
from redlesion.storage.store import Store
from tests.web.driver import (
    capture_canvas,
    count_marks,
    get_button,
    get_grade_heading,
    get_shown_photograph_id,
    get_table_rows,
    open_case,
    pick_choice,
    show_next_photograph,
    to_screen_point,
    wait_for_viewer,
    wait_until_idle,
)
from tests.web.viewer.cases import add_visit, load_visit, make_photograph

KEYS = [*"xxc1234z[]gvml0+fk", "ArrowDown", "ArrowDown", "ArrowUp", "ArrowRight", "Escape", "Shift+G"]
SIGN_DELAY_MS = 600  # milliseconds: S does nothing until a case has been on the screen for a moment


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    home = tmp_path_factory.mktemp("cases")
    with Store(home) as store:
        actor = access.create_operator_actor(store)
        names = ("slider", "slow", "clicks", "random", "hasty", "moved", "Note", "Reason for the grade")
        ids = {name: add_visit(actor, name) for name in names}
        ids |= {
            name: add_visit(actor, name, make_photograph(Eye.RIGHT))
            for name in ("single 1", "single 2", "single 3")
        }
    return home, ids


def hold_key(page, key, times):
    for _ in range(times):
        page.keyboard.down(key)  # a key that is already down repeats
        page.wait_for_timeout(15)
    page.keyboard.up(key)


def drop_messages(page, marker):
    """Drop every WebSocket message to the server that contains `marker`."""

    def connect(socket):
        real = socket.connect_to_server()
        socket.on_message(lambda message: marker in message or real.send(message))

    page.route_web_socket("**/_stcore/stream", connect)


def test_key_repeat_on_slider_keeps_a_single_working_viewer(server, visits, page):
    open_case(page, server, visits["slider"])
    right = capture_canvas(page)
    page.get_by_label("Threshold θ").focus()
    for key in ("ArrowLeft", "ArrowRight") * 3:
        for pause in (0, 130, 140):  # some answers come while the key is down
            hold_key(page, key, 10)
            page.wait_for_timeout(pause)
    wait_for_viewer(page)
    expect(page.locator("#stage > canvas")).to_have_count(2)
    expect(page.locator("#what-if .chip").first).to_have_text(get_grade_heading(page).inner_text())
    show_next_photograph(page)
    assert (page.locator("#eye").inner_text(), capture_canvas(page) != right) == ("Left eye", True)


def test_superseded_update_does_not_unmount_component(server, page):
    page.goto(f"{server.url}/assets/icon.svg")
    built, ended = page.evaluate("""async () => {
      const { mount } = await import("/assets/dom.js")
      const signals = [], parentElement = document.documentElement.lastElementChild
      const render = mount(class { constructor(root, _, signal) { signals.push(signal) } update() {} })
      render({ parentElement })()
      const cleanUp = render({ parentElement }), ended = [signals[0].aborted]
      parentElement.remove()
      cleanUp()
      return [signals.length, [...ended, signals[0].aborted]]
    }""")
    assert (built, ended) == (1, [False, True])


def test_undrawn_photograph_blocks_signing(server, visits, page):
    left, held = load_visit(server, visits["slow"]).photographs[1], []
    page.route(f"**/photographs/{left.id}/colour*", lambda route: held.append(route))
    open_case(page, server, visits["slow"])
    page.wait_for_timeout(SIGN_DELAY_MS)
    for key in ("ArrowRight", "s", "ArrowRight", "s"):
        page.keyboard.press(key)
    wait_for_viewer(page)
    expect(page.locator("#blocker")).to_contain_text("to see: left eye")
    held[0].continue_()
    show_next_photograph(page)
    expect(get_button(page, "Sign and next")).to_be_enabled()
    assert not load_visit(server, visits["slow"]).readings


def test_photograph_that_loads_late_does_not_cancel_a_navigation(server, visits, page):
    """On a slow link, the photograph arrives between a click and the server's answer to it."""
    requests, delayed, sent, sockets = [], [], [], []
    is_delaying = False

    def connect(socket):
        sockets.append(socket)
        upstream = socket.connect_to_server()
        socket.on_message(lambda message: (sent.append(message), upstream.send(message)))
        upstream.on_message(lambda message: delayed.append(message) if is_delaying else socket.send(message))

    page.route_web_socket("**/_stcore/stream", connect)
    page.route("**/colour*", lambda route: requests.append(route))
    page.goto(f"{server.url}/case?visit={visits['slow']}")
    expect(page.get_by_label("Outcome", exact=True)).to_have_value("refer")
    wait_until_idle(page)
    is_delaying = True
    get_button(page, "History").click()
    requests[0].continue_()
    page.locator("#viewer[data-shown]:not([data-shown=''])").wait_for()
    is_delaying = False
    for message in delayed:
        sockets[0].send(message)
    expect(page.get_by_role("tab", name="Over time")).to_be_visible()
    assert not any(b'"details"' in message for message in sent)


@pytest.mark.parametrize("field", ["Note", "Reason for the grade"])
def test_reload_prompts_when_text_is_unsaved(server, visits, page, field):
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    drop_messages(page, b"Unheard")
    open_case(page, server, visits[field])
    pick_choice(page, "Your grade", "Severe")
    wait_for_viewer(page)
    page.get_by_label(field).fill("Unheard")
    assert page.locator("#viewer").get_attribute("aria-busy") == "true"
    page.reload()
    assert asked == ["beforeunload"]

    wait_for_viewer(page)
    page.get_by_label(field).fill("Stored")
    show_next_photograph(page)
    page.reload()
    wait_for_viewer(page)
    expect(page.get_by_label(field)).to_have_value("Stored")
    assert len(asked) == 1


def test_double_click_adds_one_mark_and_shift_x_rejects_only_visible_marks(server, visits, page):
    open_case(page, server, visits["clicks"])
    found = count_marks(page)
    page.keyboard.press("2")
    page.mouse.dblclick(*to_screen_point(page, 400, 400))
    page.mouse.click(*to_screen_point(page, 60, 1350))
    expect(page.locator("#message")).to_have_text("That is outside the retina.")
    assert (count_marks(page), page.locator("#fit").inner_text()) == (found + 1, "1.0×")
    page.locator(".reject").first.dblclick()
    assert count_marks(page) == found

    for key in ("m", "Shift+X", "m"):
        page.keyboard.press(key)
    assert count_marks(page) == found
    for key in ("ArrowDown", "Shift+X"):
        page.keyboard.press(key)
    assert 0 < count_marks(page) < found
    page.keyboard.press("0")
    get_button(page, "Microaneurysm").first.click()
    page.keyboard.press("Shift+X")
    wait_for_viewer(page)
    assert count_marks(page) > 0
    expect(page.locator("#legend .count").nth(1)).to_have_text("0")


def test_server_draft_matches_screen_after_random_keys(server, visits, page):
    def read_screen():
        views = []
        for side in ("Right eye", "Left eye"):
            get_button(page, side).click()
            wait_for_viewer(page)
            views.append(
                (
                    count_marks(page),
                    get_grade_heading(page).inner_text(),
                    page.locator(".count").all_inner_texts(),
                )
            )
        return views, page.get_by_label("Outcome", exact=True).input_value()

    keys = random.Random(0)
    open_case(page, server, visits["random"])
    untouched = read_screen()
    for _ in range(2):
        for key in keys.choices(KEYS, k=120):
            page.keyboard.press(key)
        before = read_screen()
        page.reload()
        wait_for_viewer(page)
        assert read_screen() == before != untouched


def test_signing_with_stale_digest_is_refused(server, visits, page):
    open_case(page, server, visits["hasty"])
    show_next_photograph(page)
    show_next_photograph(page)
    page.wait_for_timeout(SIGN_DELAY_MS)
    page.evaluate("""() => {
      for (const keys of [{ key: "X", shiftKey: true }, { key: "s" }])
        document.body.dispatchEvent(new KeyboardEvent("keydown", keys))
    }""")
    expect(page.locator("#refusal")).to_contain_text("Check it, then sign again")
    assert not load_visit(server, visits["hasty"]).readings
    wait_for_viewer(page)
    page.get_by_label("Outcome", exact=True).focus()  # S is not "Same-day referral"
    page.keyboard.press("s")
    expect(page.locator("#news")).to_contain_text("Signed")
    visit = load_visit(server, visits["hasty"])
    assert (visit.get_grade(Eye.RIGHT), visit.plan.outcome.is_referral) == (Grade.NONE, False)


def test_skipped_visit_is_deferred_and_key_repeat_signs_once(server, visits, page):
    page.goto(server.url)
    page.get_by_label("Search").fill("single")
    expect(get_table_rows(page, "Visits")).to_have_count(3)
    get_button(page, "Start reading").click()
    met = []
    for key in "nss":
        wait_for_viewer(page)
        met.append(get_shown_photograph_id(page))
        page.wait_for_timeout(SIGN_DELAY_MS)
        page.keyboard.down(key)
        expect(page.locator(f"#viewer[data-shown='{met[-1]}']")).to_have_count(0)
        hold_key(page, key, 50)
    expect(get_table_rows(page, "Visits")).to_have_count(1)
    with server.open_store() as actor:
        (left,) = worklist.get_page(actor, worklist.WorklistQuery(search="single")).rows
    assert (len(set(met)), left.visit_id) == (3, visits["single 1"])


def test_open_worklist_refreshes_after_refiling(server, visits, page):
    page.goto(server.url)
    expect(get_table_rows(page, "Visits").filter(has_text="moved")).to_have_count(1)
    with server.open_store() as actor:
        visit = load_visit(server, visits["moved"])
        filing.refile_photographs(
            actor, [(visit, photo) for photo in visit.photographs], PatientDetails("rightful")
        )
    expect(get_table_rows(page, "Visits").filter(has_text="rightful")).to_have_count(1)
    expect(get_table_rows(page, "Visits").filter(has_text="moved")).to_have_count(0)
