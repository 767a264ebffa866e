"""The dashboard. Start it with `redlesion serve` or `streamlit run app.py`."""

import streamlit as st

from redlesion.web.components import shell
from redlesion.web.server import startup


def main() -> None:
    shell.run_app()


# With a script in place of a callable, a link to a page would run that page without the shell.
app = st.App(main, **startup.build_app_options())
startup.exit_unless_safe()
