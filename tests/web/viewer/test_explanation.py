"""What the case page shows of the machine's evidence, and its layout at 1366×768."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from redlesion.domain.grades import Eye, Grade
from redlesion.domain.lesions import KINDS, Settings
from redlesion.domain.scene import CameraSettings, Region
from redlesion.services import access
from redlesion.storage.store import Store
from tests import stores
from tests.web.driver import count_marks, get_button, open_case, wait_for_viewer
from tests.web.viewer.cases import add_visit, make_photograph

THETAS = [0.45, 0.6, 0.5, 0.55]
EVIDENCE = {
    "probabilities": (0.4, 0.15, 0.3, 0.15, 0.0),
    "referral_probability": 0.45,
    "referral_threshold": 0.42,
    "borderline": True,
    "marks_grade": Grade.MILD,
    "look_at": (Region(500, 400, 90),),
}


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    home = tmp_path_factory.mktemp("cases")
    with Store(home) as store:
        actor = access.create_operator_actor(store)
        data, analysis = make_photograph(Eye.RIGHT)
        uneven = replace(analysis, settings=Settings(dict(zip(KINDS, THETAS, strict=True))))
        camera = CameraSettings(threshold=0.42)
        ids = {
            "model": add_visit(actor, "model", make_photograph(Eye.RIGHT, assessment=EVIDENCE)),
            "camera": add_visit(
                actor, "camera", make_photograph(Eye.RIGHT, assessment=EVIDENCE, camera=camera)
            ),
            "uneven": add_visit(actor, "uneven", (data, uneven)),
            "signed": add_visit(actor, "signed"),
            "context": add_visit(actor, "context"),
        }
        stores.sign_visit(actor, ids["signed"])
    return home, ids


@pytest.mark.parametrize(("name", "owner"), [("model", "Model's"), ("camera", "This camera's")])
def test_probabilities_threshold_and_borderline_are_shown(server, visits, page, name, owner):
    open_case(page, server, visits[name])
    bars = page.locator("#probabilities > div")
    expect(bars).to_have_text(["No DR40%", "Mild15%", "Moderate30%", "Severe15%", "Proliferative<1%"])
    expect(page.locator("#referral")).to_have_text(f"Moderate or worse: 45%{owner} threshold: 42%")
    expect(page.locator("#what-if .chip")).to_have_text(["Moderate", "Borderline"])
    expect(page.locator("#marks-grade")).to_have_text("The marks alone supportMild")
    expect(page.locator("#viewer")).to_have_attribute("data-outlines", "32")
    expect(page.locator("#figures")).to_contain_text(re.compile(r"test photographs.* finds \d+"))


def test_signed_case_fits_the_screen(server, visits, page):
    open_case(page, server, visits["signed"])
    for selector in ("#readings summary", "#laser", "#disease", "#sign", "#explanation li", "#sliders"):
        expect(page.locator(selector).first).to_be_in_viewport(ratio=0.99)


def test_theta_slider_moves_every_kind_in_its_own_direction_and_returns(server, visits, page):
    def read_thetas():
        return [float(text) for text in page.locator("#per-kind .slider span").all_text_contents()[:4]]

    open_case(page, server, visits["uneven"])
    slider, mark_count = page.get_by_label("Threshold θ"), count_marks(page)
    slider.press("ArrowLeft")
    assert all(lowered < stored for lowered, stored in zip(read_thetas(), THETAS, strict=True))
    assert count_marks(page) >= mark_count
    wait_for_viewer(page)
    slider.press("ArrowRight")
    assert read_thetas() == THETAS
    slider.press("ArrowRight")
    assert all(raised > stored for raised, stored in zip(read_thetas(), THETAS, strict=True))
    slider.press("Home")
    assert read_thetas() == [0] * 4
    wait_for_viewer(page)


def test_clinical_context_is_entered_and_shown_on_the_case(server, visits, page):
    open_case(page, server, visits["context"])
    get_button(page, "Clinical details").click()
    page.get_by_label("Visual acuity, right eye").fill("6/18")
    page.get_by_label("Clinical note").fill("*Floaters* since Monday")
    get_button(page, "Save the details").click()
    header = page.locator(".st-key-case-header")
    expect(header).to_contain_text(re.compile(r"Visual acuity: right 6/18.*\*Floaters\* since Monday"))
    wait_for_viewer(page)
    expect(page.locator("#sign")).to_be_in_viewport(ratio=0.99)
