"""The kinds of background job."""

HANDLERS: dict[str, str] = {
    "regrade": "redlesion.services.cameras.regrading:regrade_stale",
    "dicom delivery": "redlesion.services.integration.sending:deliver_visit",
    "fhir delivery": "redlesion.services.integration.sending:deliver_visit",
}
"""Maps each kind to its handler, as `module:function`.

A handler is called as `handler(store, **payload)`. It opens its own transactions and must be
idempotent. It returns True to be called again, and raises to be retried with backoff. Handlers are
named instead of imported, because the packages that define them depend on this one.
"""
