"""The θ and NMS sliders, and the clinic's preset.

No slider sets another one's value. The browser sends every widget's value with each event, so an event
sent before the previous run has finished would restore the other sliders' stale values.
"""

from dataclasses import dataclass

import streamlit as st

from redlesion.domain.lesions import KINDS, Settings
from redlesion.grading.tradeoffs import move_nms, move_thetas
from redlesion.inference.cards import Card
from redlesion.services import preferences
from redlesion.storage.accounts import Role
from redlesion.web.components.context import finish_action, get_request_context, show_errors_inline


@dataclass
class _SliderState:
    """The sliders start at `anchor`. Incrementing `generation` replaces them with new widgets."""

    anchor: Settings
    current: Settings
    is_separate: bool = False
    generation: int = 0

    def restart(self, settings: Settings) -> None:
        self.anchor = self.current = settings
        self.generation += 1

    def show_slider(self, label: str, value: float, step: float) -> float:
        key = f"slider {label} {self.generation}"
        return round(st.slider(label, 0.0, 1.0, float(value), step, key=key, persist_state="session"), 2)


def show_sliders() -> Settings:
    """Show the sliders and the preset's buttons, and return the chosen settings."""
    default = Settings.from_dict(Card.read("scorer").operating_point)
    preset = preferences.get_preset(get_request_context().actor) or default
    state = st.session_state.setdefault("slider state", _SliderState(preset, preset))
    container = st.container()
    if st.toggle("Each kind and size", key="separate sliders", persist_state="session") != state.is_separate:
        state.is_separate = not state.is_separate
        state.restart(state.current)
    with container:
        state.current = _show_separate_sliders(state) if state.is_separate else _show_linked_sliders(state)
    _show_preset_buttons(state, default)
    return state.current


def _show_linked_sliders(state: _SliderState) -> Settings:
    settings = move_thetas(state.anchor, state.show_slider("Threshold θ", state.anchor.theta[KINDS[0]], 0.01))
    st.caption(", ".join(f"{kind.label}s {settings.theta[kind]:.2f}" for kind in KINDS).capitalize())
    return move_nms(settings, state.show_slider("NMS overlap", state.anchor.nms_small, 0.1))


def _show_separate_sliders(state: _SliderState) -> Settings:
    return Settings(
        {kind: state.show_slider(f"θ {kind.label}", state.anchor.theta[kind], 0.01) for kind in KINDS},
        state.show_slider("NMS small lesions", state.anchor.nms_small, 0.1),
        state.show_slider("NMS large lesions", state.anchor.nms_large, 0.1),
    )


def _show_preset_buttons(state: _SliderState, default: Settings) -> None:
    context = get_request_context()
    is_administrator = context.has_role(Role.ADMINISTRATOR)
    if st.button(
        "Save as the clinic's preset", type="primary", disabled=not is_administrator, width="stretch"
    ):
        with show_errors_inline():
            preferences.set_preset(context.actor, None if state.current == default else state.current)
            finish_action("The viewer's sliders now start here.")
    st.button(
        "Back to the model's own",
        on_click=state.restart,
        args=(default,),
        disabled=state.current == default,
        width="stretch",
    )
    st.caption(
        "The preset is where every reader's sliders start. Stored grades keep to the model's own setting."
        + ("" if is_administrator else " An administrator saves it.")
    )
