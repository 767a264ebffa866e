"""Send a visit to a FHIR R4 server as one transaction."""

import json
import re
import ssl
from typing import Any
from urllib.parse import urlencode

import httpx

from redlesion.exports import fhir
from redlesion.exports.report import Report
from redlesion.services.integration.destinations import DeliveryError, FhirServer
from redlesion.services.integration.network import CONNECT_TIMEOUT_SECONDS, TIMEOUT_SECONDS

_MEDIA_TYPE = "application/fhir+json"


def check_connection(server: FhirServer) -> None:
    """Raise DeliveryError unless `server` returns a capability statement. It sends no data."""
    if _send_request(server, "GET", "/metadata?_summary=true").get("resourceType") != "CapabilityStatement":
        raise DeliveryError("The base URL is not a FHIR server's: it has no capability statement.")


def send_report(server: FhirServer, report: Report) -> str:
    """Post the visit. Resource ids are stable, so a repeat or a correction updates the same resources.

    Returns:
        An empty remark, as the transaction succeeds or fails as a whole.
    """
    entries = json.loads(fhir.write_bundle([report]))["entry"]
    transaction = {
        "resourceType": "Bundle",
        "type": "transaction",
        "entry": [entry | {"request": _build_entry_request(entry["resource"])} for entry in entries],
    }
    if _send_request(server, "POST", "", json.dumps(transaction)).get("type") != "transaction-response":
        raise DeliveryError("The FHIR server did not confirm the transaction.")
    return ""


def _build_entry_request(resource: dict[str, Any]) -> dict[str, str]:
    """A patient whose id has a system is matched to the server's own record, which is never changed.

    An id without a system could be another person's there, so that patient gets a separate resource.
    """
    resource_type = resource["resourceType"]
    identifier = resource["identifier"][0]
    if resource_type == "Patient" and "type" in identifier and "system" in identifier:
        token = "|".join(re.sub(r"[\\$,|]", r"\\\g<0>", identifier[part]) for part in ("system", "value"))
        return {"method": "POST", "url": resource_type, "ifNoneExist": urlencode({"identifier": token})}
    return {"method": "PUT", "url": f"{resource_type}/{resource['id']}"}


def _send_request(server: FhirServer, method: str, path: str, body: str | None = None) -> dict[str, Any]:
    """Return the response's JSON object, or {} if it has none. No redirect or proxy is used."""
    headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE, "Authorization": server.authorization}
    try:
        response = httpx.request(
            method,
            server.base_url.rstrip("/") + path,
            content=body,
            headers={name: value for name, value in headers.items() if value},
            timeout=httpx.Timeout(TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS),
            verify=ssl.create_default_context(),  # the system's trust store has the hospital's own CA
            trust_env=False,
        )
    except httpx.HTTPError as error:
        raise DeliveryError(f"The FHIR server cannot be reached: {str(error) or 'timed out'}.") from None
    if not response.is_success:  # the body may quote patient data, so it is not reported
        status = response.status_code
        raise DeliveryError(
            f"The FHIR server answered HTTP {status} {httpx.codes.get_reason_phrase(status)}."
        )
    try:
        content = response.json()
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}
