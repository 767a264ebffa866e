import io
from dataclasses import replace

import pytest
from PIL import ExifTags, Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from redlesion.imaging.fingerprint import Fingerprint


def build_exif_image(format="JPEG", make="Canon", model="Canon CR-2\0\0", serial=" 0042 "):
    exif, stream = Image.Exif(), io.BytesIO()
    exif.update({ExifTags.Base.Make: make, ExifTags.Base.Model: model})
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.BodySerialNumber: serial}
    Image.new("RGB", (16, 16)).save(stream, format, exif=exif.tobytes())
    return stream.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_identifies_the_camera(format):
    assert (
        str(Fingerprint.from_header(build_exif_image(format), 30, 20, 18.2))
        == "Canon CR-2, no. 0042, 30×20, field 18 px"
    )


def test_dicom_identifies_the_camera():
    tags, stream = Dataset(), io.BytesIO()
    tags.file_meta = FileMetaDataset()
    tags.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    tags.SOPClassUID, tags.SOPInstanceUID = uid.OphthalmicPhotography8BitImageStorage, uid.generate_uid()
    tags.update({"Manufacturer": "Topcon", "ManufacturerModelName": "NW400", "DeviceSerialNumber": "7"})
    tags.save_as(stream, enforce_file_format=True)
    assert Fingerprint.from_header(stream.getvalue(), 30, 20, 18) == Fingerprint(
        "Topcon", "NW400", "7", 30, 20, 18
    )


@pytest.mark.parametrize("data", [b"", b"%PDF-1.7", build_exif_image()[:30], bytes(128) + b"DICM\xff"])
def test_untagged_file_is_identified_by_geometry(data):
    assert str(Fingerprint.from_header(data, 30, 20, 18)) == "30×20, field 18 px"


def test_only_a_small_aperture_difference_is_tolerated():
    one = Fingerprint("Topcon", "NW400", "7", 3000, 2000, 1800)
    assert one.matches(replace(one, aperture=1780))
    for change in ({"serial": "8"}, {"model": ""}, {"width": 2000, "height": 3000}, {"aperture": 1500}):
        assert not one.matches(replace(one, **change))
