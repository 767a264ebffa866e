"""A clinic's day with real peers: DCMTK's storescu, `redlesion receive`, Chromium and Orthanc."""

import io
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import date

import pypdf
import pytest
from playwright.sync_api import expect
from pydicom import uid

from redlesion.domain.grades import Eye
from redlesion.imaging import simulate
from redlesion.paths import ROOT
from redlesion.storage import schema
from redlesion.storage.store import Store
from tests.imaging.encoders import encode_dicom
from tests.services.integration.peers import Orthanc, run_dcmtk, wait_until
from tests.stores import assert_store_consistent, count_rows
from tests.web import driver
from tests.web.driver import get_button, visit_page

MARKUP = "*Zoë* ![x](/leak) <b>x</b>"


def write_camera_file(path, pixels, side, **tags):
    tags = {
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientID": "007",
        "PatientName": "Simulated^Anna",
        "StudyDate": f"{date.today():%Y%m%d}",
        "AccessionNumber": "ACC-1",
        "ImageLaterality": side,
        "SOPInstanceUID": uid.generate_uid(),
    } | tags
    path.write_bytes(encode_dicom(pixels, syntax=uid.JPEGBaseline8Bit, model="YBR_FULL_422", **tags))
    return path


@contextmanager
def run_receiver(home):
    """Yield the `redlesion receive` process and its port."""
    environment = {key: value for key, value in os.environ.items() if key != "REDLESION_DATABASE_URL"}
    environment |= {"REDLESION_HOME": str(home), "PYTHONPATH": f"{driver.OFFLINE}{os.pathsep}{ROOT}"}
    command = [sys.executable, "-m", "redlesion", "receive", "--port", "0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, int(re.search(r"port (\d+)", process.stdout.readline())[1])
        finally:
            process.terminate()


@contextmanager
def kill_after_bytes(process, port, byte_count):
    """Yield the port of a relay to `port` that kills `process` once it has forwarded `byte_count` bytes."""

    def forward_responses(receiver, camera):
        with suppress(OSError):
            while data := receiver.recv(4096):
                camera.sendall(data)

    def forward_requests():
        with listener.accept()[0] as camera, socket.create_connection(("127.0.0.1", port)) as receiver:
            responses = threading.Thread(target=forward_responses, args=(receiver, camera))
            responses.start()
            remaining = byte_count
            while remaining > 0 and (data := camera.recv(4096)):
                receiver.sendall(data)
                remaining -= len(data)
            process.kill()
            responses.join()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=forward_requests, daemon=True).start()
        yield listener.getsockname()[1]


def send_with_storescu(port, *paths):
    """Return how many of `paths` were answered with success."""
    return run_dcmtk("storescu", port, "--propose-jpeg8", *paths)[1].count("0x0000: Success")


@pytest.fixture
def archive(tmp_path):
    """It is not started yet."""
    orthanc = Orthanc(tmp_path)
    yield orthanc
    orthanc.stop()


def save_archive(page, archive):
    visit_page(page, "Outbox")
    page.get_by_role("tab", name="DICOM archive").click()
    page.get_by_label("Host").fill(archive.destination.host)
    page.get_by_label("Port", exact=True).fill(str(archive.destination.port))
    page.get_by_label("The archive's AE title").fill(archive.destination.ae_title)
    get_button(page, "Save the archive").click()
    get_button(page, "Test the connection").click()
    expect(page.get_by_role("alert").filter(has_text="cannot be reached")).to_be_visible()


def enter_clinical_details(page, row):
    row.get_by_role("button", name="Clinical details").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Visual acuity, right eye").press_sequentially("0,3")
    dialog.get_by_label("Visual acuity, left eye").fill("6/6")
    dialog.get_by_role("radiogroup", name="Pregnant").get_by_text("Yes").click()
    get_button(page, "Save the details").click()
    expect(dialog).to_contain_text("could be decimal or logMAR")
    dialog.get_by_role("radiogroup", name="Notation").get_by_text("decimal").click()
    get_button(page, "Save the details").click()
    expect(row).to_contain_text("right 0.3 decimal, left 6/6")


def test_a_visit_goes_from_the_camera_to_the_archive_despite_a_crash_and_an_outage(page, archive, tmp_path):
    home = tmp_path / "home"
    right, left = (
        write_camera_file(tmp_path / f"{eye}.dcm", simulate.simulate_grade(2, eye=eye).pixels, eye[0].upper())
        for eye in (Eye.RIGHT, Eye.LEFT)
    )
    blurred = simulate.photograph(1, cataract=True).pixels
    other = write_camera_file(tmp_path / "other.dcm", blurred, "L", PatientID="008", PatientName=MARKUP)

    halfway = right.stat().st_size + left.stat().st_size // 2
    with run_receiver(home) as (process, port), kill_after_bytes(process, port, halfway) as relay_port:
        assert send_with_storescu(relay_port, right, left) == 1
    with Store(home) as store:
        assert count_rows(store, schema.photographs) == 1
        assert_store_consistent(store)

    with run_receiver(home) as (process, port), driver.Server(home) as server:
        assert send_with_storescu(port, right, left, other) == 3
        process.terminate()
        assert process.wait() == 0
        page.goto(server.url)
        save_archive(page, archive)

        visit_page(page, "Today")
        rows = page.get_by_role("list", name="Today's patients").get_by_role("listitem")
        row = rows.filter(has_text="Simulated, Anna")
        expect(rows.first).to_contain_text(f"Retake the left eye of {MARKUP}")
        expect(row.get_by_text("✓ Done")).to_have_count(2)
        expect(row.get_by_role("img")).to_have_count(2)
        expect(row.get_by_role("img").last).not_to_have_js_property("naturalWidth", 0)
        enter_clinical_details(page, row)

        row.get_by_role("button", name="Open the case").click()
        driver.wait_for_viewer(page)
        expect(page.get_by_text("right 0.3 decimal, left 6/6").first).to_be_visible()
        driver.show_next_photograph(page)
        driver.sign_case(page)

        visit_page(page, "Outbox")
        expect(page.get_by_test_id("stMetric").first).to_have_text(re.compile(r"Failed\s*1"))
        page.reload()
        expect(driver.get_table_rows(page, "Deliveries")).to_contain_text(["cannot be reached"])
        archive.start()  # the backoff alone must deliver it
        (report_id,) = wait_until(lambda: archive.find_instances("007", Modality="DOC"))
        expect(page.get_by_test_id("stMetric").last).to_have_text(re.compile(r"Sent\s*1"))

    tags = archive.get_tags(report_id)
    assert (tags["VerificationFlag"], tags["AccessionNumber"]) == ("VERIFIED", "ACC-1")
    assert len(archive.find_instances("007", Modality="OP")) == 2
    assert archive.find_instances("008") == []
    report = pypdf.PdfReader(io.BytesIO(archive.client.get(f"/instances/{report_id}/pdf").content))
    text = " ".join(report.pages[0].extract_text().split())
    assert "Simulated, Anna" in text and "0.3 decimal" in text
