"""The export, stored in DCMTK's archive and read back over the network."""

import os
import shutil
import socket
import subprocess
import time

import pydicom
import pytest

from redlesion.domain.grades import Eye
from redlesion.exports import dicom
from tests.exports.reports import create_photograph, create_report
from tests.exports.test_dicom import CHINESE, create_camera_photograph
from tests.programs import find_program

pytestmark = pytest.mark.skipif(not shutil.which("dcmqrscp"), reason="needs dcmqrscp, from dcmtk")

NO_DELAY_ENVIRONMENT = os.environ | {"TCP_NODELAY": "1"}
CONFIGURATION = """
MaxPDUSize = 131072
MaxAssociations = 4
HostTable BEGIN
clinic = (CLINIC, localhost, 1)
HostTable END
VendorTable BEGIN
VendorTable END
AETable BEGIN
ARCHIVE {folder} RW (10, 100mb) clinic
AETable END
"""


@pytest.fixture
def archive(tmp_path):
    """Runs one of DCMTK's clients against an archive that admits only this computer."""
    (directory := tmp_path / "archive").mkdir()
    (settings := tmp_path / "archive.cfg").write_text(CONFIGURATION.format(folder=directory))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])

    def client(program, *arguments, check=True):
        peer = ["--aetitle", "CLINIC", "--call", "ARCHIVE", "127.0.0.1", port]
        return subprocess.run(
            [find_program(program), *peer, *arguments], check=check, timeout=60, env=NO_DELAY_ENVIRONMENT
        ).returncode

    server = subprocess.Popen(
        ["dcmqrscp", "--config", settings, "--prefer-jpeg8", port], env=NO_DELAY_ENVIRONMENT
    )
    try:
        while client("echoscu", "--quiet", check=False):
            assert server.poll() is None
            time.sleep(0.05)
        yield client
    finally:
        server.terminate()
        server.wait()


def read_datasets(directory):
    return {dataset.SOPInstanceUID: dataset for dataset in map(pydicom.dcmread, directory.iterdir())}


def test_a_visit_is_stored_found_and_comes_back_unchanged(archive, tmp_path):
    visit = create_report(
        create_camera_photograph("007"), create_photograph(1, Eye.LEFT), patient=CHINESE, signed=True
    )
    sent, found, back = (tmp_path / name for name in ("sent", "found", "back"))
    for directory in (sent, found, back):
        directory.mkdir()
    for _ in range(2):  # the second time adds nothing
        for number, file in enumerate(dicom.write_visit(visit)):
            (sent / f"{number}.dcm").write_bytes(file.data)
        archive("storescu", "--required", "--propose-jpeg8", "--scan-directories", "--recurse", sent)

    study = ["--study", "--key", "QueryRetrieveLevel=STUDY"]
    query = ["--key", "PatientID=007", "--key", "StudyInstanceUID", "--key", "AccessionNumber"]
    archive("findscu", *study, *query, "--extract", "--output-directory", found)
    [answer] = map(pydicom.dcmread, found.iterdir())
    assert (answer.StudyInstanceUID, answer.AccessionNumber) == ("2.25.1", "A1")

    for each in read_datasets(sent).values():  # getscu asks for one transfer syntax at a time
        syntax = "--prefer-jpeg8" if each.file_meta.TransferSyntaxUID.is_compressed else "--prefer-uncompr"
        series = ["--key", "StudyInstanceUID=2.25.1", "--key", f"SeriesInstanceUID={each.SeriesInstanceUID}"]
        archive("getscu", "--study", "--key", "QueryRetrieveLevel=SERIES", *series, syntax, "-od", back)
    assert len(read_datasets(sent)) == len(list((tmp_path / "archive").glob("*.dcm"))) == 5
    assert read_datasets(back) == read_datasets(sent)
