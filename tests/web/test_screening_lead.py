"""A screening lead moves θ and NMS along the shipped curves."""

import pytest
from playwright.sync_api import expect

from redlesion.domain.lesions import KINDS, Settings
from redlesion.grading.tradeoffs import Tradeoffs, move_thetas
from redlesion.inference.cards import Card
from redlesion.services import preferences
from tests.web.driver import get_button, open_case


def get_default_settings():
    return Settings.from_dict(Card.read("scorer").operating_point)


def test_setting_is_shown_on_the_curves_and_saved_as_the_preset(server, visits, page):
    chosen = get_default_settings().replace(theta=0)
    page.goto(f"{server.url}/tradeoffs")
    page.get_by_role("slider", name="Threshold θ").press("Home")
    get_button(page, "Save as the clinic").click()
    expect(page.locator("#news")).to_contain_text("sliders now start here")

    results = Tradeoffs.load_shipped()
    plots = page.locator(".js-plotly-plot")
    expect(plots).to_have_count(2)
    points = plots.first.evaluate("plot => plot.data.filter(t => t.mode == 'markers').map(t => t.y[0])")
    assert points == pytest.approx([results.get_froc_point(kind, chosen)[1] for kind in KINDS])
    with server.open_store() as actor:
        assert preferences.get_preset(actor) == chosen

    open_case(page, server, visits["later"])
    expect(page.get_by_label("Threshold θ")).to_have_value("0")
    expect(page.locator("#what-if")).to_contain_text("What-if")


def test_slider_starts_at_a_real_setting_and_saves_the_latest_value(server, page):
    default = get_default_settings()
    start = default.theta[KINDS[0]]
    with server.open_store() as actor:
        preferences.set_preset(actor, None)
    page.goto(f"{server.url}/tradeoffs")
    slider, save = page.get_by_role("slider", name="Threshold θ"), get_button(page, "Save as the clinic")
    expect(slider).to_have_value(f"{start:g}")
    expect(page.locator(".js-plotly-plot")).to_have_count(2)

    for _ in range(3):  # no wait between the steps and the click, so the runs interrupt each other
        slider.press("ArrowLeft")
    save.click()
    expect(page.locator("#news")).to_contain_text("sliders now start here")
    expected = move_thetas(default, round(start - 0.03, 2))
    with server.open_store() as actor:
        assert preferences.get_preset(actor) == expected

    page.get_by_text("Each kind and size").click()
    haemorrhage_slider = page.get_by_role("slider", name=f"θ {KINDS[1].label}")
    expect(haemorrhage_slider).to_have_value(f"{expected.theta[KINDS[1]]:g}")
    get_button(page, "Back to the model").click()
    expect(haemorrhage_slider).to_have_value(f"{default.theta[KINDS[1]]:g}")
