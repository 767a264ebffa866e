"""Real DICOM peers and a stand-in FHIR server, all on loopback."""

import json
import socket
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import httpx
from fhirclient.models.bundle import Bundle

from redlesion.services.integration.destinations import DicomArchive
from tests.programs import find_program

TIMEOUT_SECONDS = 120


def wait_until(get_value):
    """Return the first true result of `get_value`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s"
        time.sleep(0.1)
    return value


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_dcmtk(program, port, *arguments, called="REDLESION"):
    """Return the exit status and the log of `storescu` or `echoscu`."""
    command = [find_program(program), "--debug", "--call", called, "127.0.0.1", str(port), *arguments]
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS
    )
    return result.returncode, result.stdout + result.stderr


class Orthanc:
    """An Orthanc archive in `directory`, which keeps its ports and content across `stop` and `start`."""

    def __init__(self, directory, **options):
        self.destination = DicomArchive("127.0.0.1", find_free_port(), "ARCHIVE")
        self._program, self._directory, self._process = find_program("Orthanc"), directory, None
        http_port = find_free_port()
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{http_port}", trust_env=False, timeout=30)
        configuration = {
            "StorageDirectory": str(directory / "storage"),
            "DicomAet": self.destination.ae_title,
            "DicomPort": self.destination.port,
            "DicomCheckCalledAet": True,
            # Orthanc 1.10 has no option for its bind address, so it is told to admit only loopback.
            "DicomModalities": {"redlesion": ["REDLESION", "127.0.0.1", 1]},
            "DicomCheckModalityHost": True,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "HttpPort": http_port,
            "RemoteAccessAllowed": False,
            "SyncStorageArea": False,
        }
        (directory / "orthanc.json").write_text(json.dumps(configuration | options))

    def start(self):
        log_path = self._directory / "orthanc.log"
        with log_path.open("wb") as log:
            self._process = subprocess.Popen([self._program, "orthanc.json"], cwd=self._directory, stderr=log)
        wait_until(lambda: "Orthanc has started" in log_path.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, log_path.read_text()

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def find_instances(self, patient_code, **tags):
        """Return the ids of the patient's instances that match `tags`."""
        query = {"Level": "Instance", "Query": {"PatientID": patient_code, **tags}}
        return self.client.post("/tools/find", json=query).json()

    def get_tags(self, instance_id):
        return self.client.get(f"/instances/{instance_id}/simplified-tags").json()


class FhirStandIn(ThreadingHTTPServer):
    """Validates a transaction against the R4 models, and applies its updates and conditional creates."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _FhirHandler)
        self.base_url = f"http://127.0.0.1:{self.server_address[1]}/r4"
        self.resources, self.authorizations, self.failure_status = {}, [], None
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def list_resources(self, resource_type):
        return [each for each in self.resources.values() if each["resourceType"] == resource_type]

    def apply_transaction(self, bundle):
        assert Bundle(bundle).type == "transaction"
        locations = {entry["fullUrl"]: self._locate_entry(entry) for entry in bundle["entry"]}
        for entry in bundle["entry"]:
            location, text = locations[entry["fullUrl"]], json.dumps(entry["resource"])
            for full_url, target in locations.items():
                text = text.replace(f'"reference": "{full_url}"', f'"reference": "{target}"')
            if entry["request"]["method"] == "PUT" or location not in self.resources:
                self.resources[location] = json.loads(text)

    def _locate_entry(self, entry):
        request, resource = entry["request"], entry["resource"]
        if request["method"] == "PUT":
            assert request["url"] == f"{resource['resourceType']}/{resource['id']}"
            return request["url"]
        (token,) = parse_qs(request["ifNoneExist"])["identifier"]
        for location, stored in self.resources.items():
            if token in (f"{each.get('system')}|{each['value']}" for each in stored["identifier"]):
                return location
        return f"{request['url']}/{uuid.uuid4()}"


class _FhirHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_metadata = self.path.startswith("/r4/metadata")
        self._send_json(200 if is_metadata else 404, {"resourceType": "CapabilityStatement"})

    def do_POST(self):
        self.server.authorizations.append(self.headers["Authorization"])
        self.server.apply_transaction(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        # A failure after the commit stands for a response that is lost, which causes a repeat.
        self._send_json(
            self.server.failure_status or 200, {"resourceType": "Bundle", "type": "transaction-response"}
        )

    def _send_json(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass
