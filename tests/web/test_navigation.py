"""The top bar, and the URL of each view."""

import re

from playwright.sync_api import expect

from tests.web.driver import get_button, get_table_rows, visit_page, wait_for_viewer


def expect_tab(page, name):
    expect(page.get_by_role("tab", name=name)).to_have_attribute("aria-selected", "true")


def test_top_bar_has_the_name_the_daily_pages_and_one_menu(server, page):
    page.goto(server.url)
    bar = page.locator(".st-key-top-bar")
    expect(bar.get_by_text("redlesion", exact=True)).to_be_in_viewport()
    expect(bar.get_by_role("link")).to_contain_text(["Worklist", "Upload", "Patients", "Follow-up"])
    for title in ("Cameras", "Model", "Administration", "Account"):
        expect(page.get_by_role("link", name=title, exact=True)).to_have_count(0)
    visit_page(page, "Account")
    expect(page.get_by_role("link", name="Cameras", exact=True)).to_have_count(0)  # the menu has closed


def test_back_reload_and_the_patients_link_restore_each_view(server, page):
    page.goto(server.url)
    all_visits = page.get_by_role("radio", name="All")
    all_visits.click()
    expect(page).to_have_url(f"{server.url}/?view=all")
    get_table_rows(page, "Visits").filter(has_text="Anna").click()
    wait_for_viewer(page)
    get_button(page, "History").click()
    page.get_by_role("tab", name="Follow-up").click()
    expect(page).to_have_url(re.compile(r"/patients\?patient=\d+&tab=follow-up$"))
    page.reload()
    expect_tab(page, "Follow-up")

    visit_page(page, "Patients")
    expect(get_table_rows(page, "Patients")).to_have_count(3)
    page.go_back()
    expect_tab(page, "Follow-up")
    page.go_back()
    expect_tab(page, "Over time")
    page.go_back()
    wait_for_viewer(page)
    page.go_back()
    expect(all_visits).to_be_checked()
    page.go_back()
    expect(page.get_by_role("radio", name="Unsigned")).to_be_checked()


def test_unknown_view_in_the_url_selects_the_default(server, page):
    page.goto(f"{server.url}/follow_up?tab=nonsense")
    expect(page.get_by_role("tab").first).to_have_attribute("aria-selected", "true")
