"""Several readers on one case."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from redlesion.domain.drafts import Draft
from redlesion.domain.grades import Eye, Grade
from redlesion.domain.workflow import ReadingPolicy, ReviewStatus
from redlesion.services import access, administration, preferences
from redlesion.services.reading import review
from redlesion.storage.accounts import Role
from redlesion.storage.store import Store
from tests.stores import PASSWORD
from tests.web.driver import (
    count_marks,
    get_button,
    get_grade_heading,
    get_table_rows,
    override_grade,
    pick_choice,
    show_next_photograph,
    sign_case,
    wait_for_viewer,
)
from tests.web.viewer.cases import DAY, add_visit, load_visit, make_photograph


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    home = tmp_path_factory.mktemp("cases")
    with Store(home) as store:
        actor = access.create_operator_actor(store)
        ids = {name: add_visit(actor, name) for name in ("blind", "unaided", "race")}
        add_visit(actor, "blind", make_photograph(Eye.RIGHT), day=DAY - timedelta(365))
        for name, role in {"ada": Role.ADMINISTRATOR, "gus": Role.GRADER, "gil": Role.GRADER}.items():
            administration.add_user(actor, name, role, PASSWORD, full_name=f"Dr {name}")
    return home, ids


def sign_in(page, server, name, address="/"):
    page.goto(server.url + address)
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    get_button(page, "Sign in").click()
    expect(page.locator("#user")).to_have_text(f"Dr {name}")
    return page


def test_blinded_second_reading_and_arbitration(server, visits, new_page):
    address = f"/case?visit={visits['blind']}"
    first = sign_in(new_page(), server, "gus", address)
    wait_for_viewer(first)
    override_grade(first, "Severe", "Blots everywhere")
    first.get_by_label("Ask for a blinded second reading").check()
    show_next_photograph(first)
    sign_case(first)
    first.close()

    second, sent = new_page(), []
    second.on("websocket", lambda socket: socket.on("framereceived", lambda frame: sent.append(frame)))
    sign_in(second, server, "gil")
    second.get_by_role("radio", name="Second reading").click()
    get_table_rows(second, "Visits").filter(has_text="Hidden until read").click()
    wait_for_viewer(second)
    expect(get_grade_heading(second)).to_have_text("Moderate")
    get_button(second, "History").click()
    expect(get_table_rows(second, "Visits").first).not_to_contain_text(
        re.compile("Moderate|Severe|No DR|marks|Refer")
    )
    get_table_rows(second, "Visits").first.click()
    wait_for_viewer(second)
    show_next_photograph(second)
    assert b"Second reading" in b"".join(sent) and not re.search(b"Dr gus|Blots", b"".join(sent))
    sign_case(second)
    expect(second.locator("#news")).to_contain_text("third reader")
    second.goto(server.url + address)
    expect(second.locator("#blocker")).to_contain_text("third reader has the last word")
    expect(second.get_by_label("Note")).to_be_hidden()
    second.close()

    third = sign_in(new_page(), server, "ada", address)
    expect(third.locator("#readings")).to_contain_text(re.compile("by Dr gil.*by Dr gus.*Blots"))
    wait_for_viewer(third)
    show_next_photograph(third)
    sign_case(third)
    visit = load_visit(server, visits["blind"])
    assert (visit.review, [each.reader for each in visit.readings]) == (
        ReviewStatus.SIGNED,
        ["gus", "gil", "ada"],
    )


def test_the_clinic_can_hide_the_machine_from_the_second_reader(server, visits, page):
    with server.open_store() as actor:
        preferences.set_reading_policy(actor, ReadingPolicy(hide_machine=True))
        # Requested at signing: once a referral has been released, its second reading is not blinded.
        review.sign_visit(actor, review.open_case(actor, visits["unaided"]).visit, Draft(ask_second=True))
    sign_in(page, server, "gil", f"/case?visit={visits['unaided']}")
    wait_for_viewer(page)
    assert (get_grade_heading(page).inner_text(), count_marks(page)) == ("Not graded yet", 0)
    expect(page.locator("#gradable [aria-checked=true], #explanation li")).to_have_count(0)
    expect(page.get_by_label("Threshold θ")).to_be_hidden()
    pick_choice(page, "Hard exudate at the macula", "Within 1 DD")
    pick_choice(page, "Your grade", "Moderate")
    show_next_photograph(page)
    expect(page.locator("#blocker")).to_have_text("Choose a grade: left eye.")
    page.keyboard.press("g")
    sign_case(page)
    visit = load_visit(server, visits["unaided"])
    assert (visit.review, visit.readings[-1].saw_machine) == (ReviewStatus.SIGNED, False)


def test_two_people_on_one_case_do_not_overwrite_each_other(server, visits, page):
    sign_in(page, server, "gus", f"/case?visit={visits['race']}")
    wait_for_viewer(page)
    override_grade(page, "Severe", "Blots everywhere")
    show_next_photograph(page)
    with server.open_store() as other:
        review.sign_visit(other, review.open_case(other, visits["race"]).visit)
    get_button(page, "Sign and next").click()
    expect(page.get_by_text("nothing was signed")).to_be_visible()
    expect(get_button(page, "Keep and next")).to_be_visible()
    (reading,) = load_visit(server, visits["race"]).readings
    assert reading.eyes[Eye.RIGHT].grade is Grade.MODERATE
    assert not re.search("race\\b|Blots|jpg", server.log)


def test_first_reader_sees_nothing_of_a_hidden_machine(server, visits, page):
    with server.open_store() as actor:
        preferences.set_reading_policy(actor, ReadingPolicy(hide_machine_from_first=True))
        uncertain = make_photograph(Eye.RIGHT, assessment={"borderline": True})
        visit_id = add_visit(actor, "unaided first", uncertain)
        add_visit(actor, "normal", *(make_photograph(eye, sick=False) for eye in Eye))
    sign_in(page, server, "gus")
    rows = get_table_rows(page, "Visits").filter(has_text=re.compile("unaided first|normal"))
    expect(rows).to_contain_text(["Hidden until read"] * 2)
    expect(page.get_by_text(re.compile("Borderline|Moderate|No DR|Fast lane"))).to_have_count(0)
    rows.filter(has_text="unaided first").click()
    wait_for_viewer(page)
    assert (get_grade_heading(page).inner_text(), count_marks(page)) == ("Not graded yet", 0)
    expect(page.locator("#notices")).to_contain_text("hidden until you sign")
    expect(page.locator("#opinion")).to_be_hidden()
    (photo,) = load_visit(server, visit_id).photographs
    outlines = page.request.get(
        f"{server.url}/files/clinic/photographs/{photo.id}/outlines/{photo.result.id}"
    )
    assert outlines.json() == []
