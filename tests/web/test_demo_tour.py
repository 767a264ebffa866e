"""The demo and its guided tour."""

import re

from playwright.sync_api import expect

from redlesion.imaging import simulate
from redlesion.services.reading import worklist
from tests.web.driver import (
    REDLESION,
    Server,
    count_marks,
    get_button,
    get_table_rows,
    visit_page,
    wait_for_viewer,
    wait_until_idle,
)


def test_demo_tour_is_labelled_simulated_and_leaves_store_unchanged(page, tmp_path):
    with Server(tmp_path) as server:
        page.goto(server.url)
        get_button(page, "Try the demo").click()
        get_button(page, "Take the tour").click(timeout=450_000)
        card = page.locator(".st-key-tour-card")

        def go_to_stop(title):
            get_button(card, "Next stop").click()
            expect(card).to_contain_text(title)
            wait_until_idle(page)

        expect(get_table_rows(page, "Visits").first).to_be_visible()
        has_borderline_visit = get_table_rows(page, "Visits").filter(has_text="Borderline").count() > 0
        go_to_stop("Your own photograph")
        expect(page.locator(".st-key-drop-box")).to_have_css("outline-style", "solid")
        go_to_stop("A case")
        wait_for_viewer(page)
        assert count_marks(page) > 10
        go_to_stop("The sliders")
        wait_for_viewer(page)
        expect(page.get_by_label("Threshold θ")).to_be_visible()
        if has_borderline_visit:  # models without a borderline margin flag no photograph
            go_to_stop("A borderline case")
            wait_for_viewer(page)
            expect(page.locator("#what-if")).to_contain_text("Borderline")
        go_to_stop("The fast lane")
        expect(get_button(page, "Sign: no DR")).to_be_enabled()
        go_to_stop("A comparison")
        expect(page.locator(".stage[data-shown=true]")).to_have_count(2)
        expect(get_button(page, re.compile(r"New \([1-9]"))).to_be_visible()
        go_to_stop("The trade-offs")
        go_to_stop("Following up")
        expect(get_table_rows(page, "Referrals").first).to_contain_text("days late")
        go_to_stop("The programme")
        labels = page.get_by_test_id("stMetricLabel")
        expect(labels.filter(has_text="(simulated)")).to_have_count(6)
        expect(labels).to_have_count(6)
        get_button(card, "End the tour").click()
        page.get_by_role("radiogroup", name="Show").get_by_text("Readers").click()
        get_table_rows(page, "Readers").filter(has_text="trainee").click()
        get_table_rows(page, "Disagreements").first.click()
        wait_for_viewer(page)

        page.reload()
        for title in ("Upload", "Follow-up", "Cameras", "Overview", "Model", "Administration", "Account"):
            visit_page(page, title)
            wait_until_idle(page)
            expect(page.locator("#demo")).to_contain_text("simulated")
        assert "Error" not in server.log

        get_button(page, "Leave demo").click()
        expect(page.get_by_text("No photographs yet")).to_be_visible()
        with server.open_store() as actor:
            assert not any(worklist.count_visits(actor).values())


def test_demo_command_reads_directory_and_removes_temporary_files(page, tmp_path, monkeypatch):
    for name in ("photographs", "temporary"):
        (tmp_path / name).mkdir()
    (tmp_path / "photographs" / "one.jpg").write_bytes(simulate.simulate_grade(2).jpeg())
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    command = (*REDLESION, "demo", "--port", "0", "--from", tmp_path / "photographs")
    with Server(tmp_path / "home", command) as server:
        page.goto(server.url)
        expect(get_table_rows(page, "Visits")).to_have_count(1)
        expect(page.locator("#demo")).to_contain_text("simulated patients, real photographs")
        assert list((tmp_path / "temporary").glob("redlesion-demo-*"))
    assert not list((tmp_path / "temporary").glob("redlesion-demo-*"))
    assert not (tmp_path / "home").exists()
