from tests.stores import admin, store, url  # noqa: F401
