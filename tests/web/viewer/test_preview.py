"""The first page's drop box."""

import re

import pytest
from playwright.sync_api import expect

from redlesion.imaging import simulate
from redlesion.storage import schema
from tests import stores
from tests.web.driver import (
    count_marks,
    get_button,
    get_grade_heading,
    save_dropped_photograph,
    upload_files,
    wait_for_viewer,
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("empty")


def count_photographs(server):
    with server.open_store() as actor:
        return stores.count_rows(actor.store, schema.photographs)


def test_dropped_photograph_is_graded_and_stored_only_when_saved(server, page):
    data = simulate.simulate_grade(3).jpeg()
    page.goto(server.url)
    upload_files(page, ("eye.jpg", data))
    wait_for_viewer(page)
    expect(get_grade_heading(page)).to_have_text(re.compile("Moderate|Severe|Proliferative"))
    expect(page.get_by_role("meter")).to_have_count(5)
    mark_count, preview_url = count_marks(page), page.url
    assert mark_count > 10
    page.get_by_label("Threshold θ").press("End")
    expect(page.locator("#what-if")).to_contain_text("What-if")
    page.reload()
    wait_for_viewer(page)
    assert (count_marks(page), count_photographs(server)) == (mark_count, 0)
    assert not any(path.stat().st_size == len(data) for path in server.home.rglob("*"))

    get_button(page, "Discard").click()
    expect(page.get_by_text("No photographs yet")).to_be_visible()
    page.goto(preview_url)
    expect(page.get_by_text("no longer held")).to_be_visible()

    upload_files(page, ("eye.jpg", data))
    save_dropped_photograph(page, "P7", "Simulated Patient")
    expect(page).to_have_url(re.compile(r"/case\?visit=1$"))
    assert count_photographs(server) == 1


def test_several_files_are_passed_to_the_upload_page(server, page):
    page.goto(server.url)
    upload_files(page, *((f"{seed}.jpg", simulate.photograph(seed).jpeg()) for seed in (1, 2)))
    expect(page.get_by_role("heading", name="Upload", exact=True)).to_be_visible()
    expect(page.get_by_text(re.compile("2 (files|photographs)")).first).to_be_visible()
