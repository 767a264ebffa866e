"""Signing normal visits with one key each."""

import pytest
from playwright.sync_api import expect

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.outcomes import Outcome
from redlesion.services import access
from redlesion.storage.store import Store
from tests.web.driver import get_button, get_table_rows, wait_for_viewer
from tests.web.viewer.cases import add_visit, load_visit, make_photograph


def wait_for_lane(page, visit_id):
    """Wait until the visit is drawn, and the 400 ms in which S is ignored are over."""
    page.locator(f"#lane[data-shown='{visit_id}']").wait_for()
    page.wait_for_timeout(600)


def make_normal_photographs(count=4):
    return [make_photograph(eye, sick=False) for eye in (Eye.RIGHT, Eye.LEFT) * (count // 2)]


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    home = tmp_path_factory.mktemp("cases")
    with Store(home) as store:
        actor = access.create_operator_actor(store)
        ids = {name: add_visit(actor, name, *make_normal_photographs()) for name in ("first", "second")}
        ids |= {name: add_visit(actor, name, *make_normal_photographs(2)) for name in ("changed", "last")}
        ids["diseased"] = add_visit(actor, "diseased")
        ids["one eye"] = add_visit(actor, "one eye", make_photograph(Eye.LEFT, sick=False))
        uncertain = make_photograph(Eye.RIGHT, sick=False, assessment={"borderline": True})
        ids["uncertain"] = add_visit(actor, "uncertain", uncertain, make_photograph(Eye.LEFT, sick=False))
    return home, ids


def test_all_photographs_are_shown_and_can_be_enlarged_and_zoomed(server, visits, page):
    page.goto(server.url)
    expect(get_table_rows(page, "Visits").filter(has_text="Borderline")).to_contain_text(["uncertain"])
    expect(get_button(page, "Fast lane")).to_contain_text("4")
    get_button(page, "Fast lane").click()
    wait_for_lane(page, visits["first"])
    tiles = page.locator("#tiles .stage")
    expect(tiles).to_have_count(4)
    for tile in tiles.all():
        expect(tile).to_be_in_viewport(ratio=1)
    page.keyboard.press("3")
    expect(tiles.locator("visible=true")).to_have_text(["Left eye 1 (key 3)"])
    tiles.nth(2).hover()
    page.mouse.wheel(0, -200)
    expect(tiles.nth(2)).to_have_attribute("data-zoom", "1.6")
    page.keyboard.press("o")
    wait_for_viewer(page)
    assert page.url.endswith(f"/case?visit={visits['first']}")


def test_one_key_signs_only_a_displayed_and_unchanged_visit(server, visits, page):
    held, last_photo = [], load_visit(server, visits["last"]).photographs[1]
    page.route(f"**/photographs/{last_photo.id}/colour*", lambda route: held.append(route))
    page.goto(f"{server.url}/fast_lane")
    wait_for_lane(page, visits["first"])
    with server.open_store() as actor:
        add_visit(actor, "changed", make_photograph(Eye.RIGHT))
    page.keyboard.down("s")
    wait_for_lane(page, visits["second"])
    page.keyboard.down("s")  # key repeat
    page.keyboard.up("s")
    page.keyboard.press("n")
    wait_for_lane(page, visits["changed"])
    page.keyboard.press("s")
    expect(page.locator("#refusal")).to_contain_text("changed: This visit has changed")

    expect(page.locator("#patient")).to_have_text("last")
    expect(get_button(page, "Sign:")).to_be_disabled()
    page.keyboard.press("s")
    held[0].continue_()
    wait_for_lane(page, visits["last"])
    page.keyboard.press("s")
    expect(page.get_by_text("You signed 2 visits")).to_be_visible()
    assert [name for name, id_ in visits.items() if load_visit(server, id_).readings] == ["first", "last"]
    first = load_visit(server, visits["first"])
    assert first.signed_plan.outcome is Outcome.ROUTINE_RECALL
    assert [findings.grade for findings in first.findings.values()] == [Grade.NONE] * 2
