import io
import os
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redlesion.imaging import limits
from redlesion.imaging.sources import iterate_files, iterate_items
from tests.imaging import encoders


def build_zip(entries, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def list_outcomes(*sources):
    return [(item.name, item.reason or item.data) for item in iterate_items(sources)]


SYSTEM_FILES = [
    ".DS_Store",
    "b/Thumbs.db",
    "b/._x.jpg",
    "__MACOSX/b/x.jpg",
    "Desktop.ini",
    "DICOMDIR",
    "~$list.xlsx",
]
CONTENT = {"b/山田.JPG": b"3", "b/c/no extension": b"2", "a José.png": b"1", "notes.txt": b"4"}


def test_directories_and_archives_yield_sorted_files_without_system_files(tmp_path):
    entries = CONTENT | dict.fromkeys(SYSTEM_FILES, b"stray")
    for name, data in entries.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    ordered = sorted(CONTENT.items(), key=lambda entry: entry[1])
    assert list_outcomes(tmp_path) == [(str(tmp_path / name), data) for name, data in ordered]
    assert [item.path for item in iterate_items([tmp_path])] == list(iterate_files([tmp_path]))
    assert list_outcomes(("x.dat", build_zip(entries | {"b/": b""}))) == [
        (f"x.dat/{n}", d) for n, d in ordered
    ]
    assert len(list_outcomes(*((f"folder/{name}", data) for name, data in entries.items()))) == len(CONTENT)


def test_every_source_yields_an_item_in_input_order(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / ".hidden").write_bytes(b"1")
    archive = build_zip({"a": b"1" * 99})
    given = {
        tmp_path / "missing": "no such file",
        tmp_path / ".hidden": "b'1'",
        ("Thumbs.db", b"2"): "b'2'",
        tmp_path / "empty": "holds no files",
        ("strays.zip", build_zip({".DS_Store": b""})): "holds no files",
        ("cut.zip", archive[:-30]): "cut off",
        ("list.xlsx", build_zip({"[Content_Types].xml": b"", "xl/a.xml": b""})): "office document",
        ("locked.zip", archive.replace(b"\x14\0\0\0\x08", b"\x14\0\x01\0\x08")): "password",
        ("odd.zip", build_zip({"a": b"1"}, zipfile.ZIP_BZIP2)): "unpack it first",
    }
    for (_, outcome), expected in zip(list_outcomes(*given), given.values(), strict=True):
        assert expected in str(outcome)


def test_corrupt_entry_does_not_abort_the_archive():
    data = build_zip({"a": b"first", "b": b"second"}, zipfile.ZIP_STORED).replace(b"first", b"fIrst")
    assert list_outcomes(("z", data)) == [
        ("z/a", "the file is damaged inside the ZIP file"),
        ("z/b", b"second"),
    ]


def test_zip_names_from_macos_and_windows_are_decoded():
    for written in (b"\xc3\xa9", b"\x82"):
        archive = build_zip({f"dir\\Jos{'X' * len(written)}.jpg": b"1"})
        data = archive.replace(b"Jos" + b"X" * len(written), b"Jos" + written)
        assert [(item.name, item.base_name) for item in iterate_items([("z", data)])] == [
            ("z/dir/José.jpg", "José.jpg")
        ]


def test_multi_photograph_files_are_numbered(small):
    both = [encoders.encode_jpeg(small), encoders.encode_jpeg(small[::-1].copy())]
    report = encoders.encode_pdf(*([(data, encoders.CENTRED_PLACEMENT)] for data in both))
    assert list_outcomes(("z", build_zip({"r.pdf": report}))) == [
        ("z/r.pdf#1", both[0]),
        ("z/r.pdf#2", both[1]),
    ]
    single = encoders.encode_pdf([(both[0], encoders.CENTRED_PLACEMENT)])
    assert list_outcomes(("r.pdf", single)) == [("r.pdf", single)]


def test_files_are_read_lazily(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(b"old")
    stream = iterate_items([tmp_path])
    next(stream)
    (tmp_path / "b").write_bytes(b"new")
    assert next(stream).data == b"new"


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and names that are not text")
def test_symlink_loops_pipes_and_undecodable_names(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / os.fsdecode(b"\xe9.jpg")).write_bytes(b"1")
    assert [(item.base_name, item.data) for item in iterate_items([tmp_path])] == [
        ("pipe", None),
        ("\ufffd.jpg", b"1"),
    ]


def test_nested_archives_share_the_limits(monkeypatch):
    nested = b"photograph"
    for _ in range(limits.MAX_NESTING):
        nested = build_zip({"a": nested})
    assert list_outcomes(("z", nested)) == [("z/a/a/a", b"photograph")]
    assert "nested deeper" in list_outcomes(("z", build_zip({"a": nested})))[0][1]

    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    inner = build_zip({"zeros": bytes(600_000)})
    first, second = list_outcomes(("z", build_zip({"a": inner, "b": inner})))
    assert len(first[1]) == 600_000 and "100 times its size" in second[1]

    monkeypatch.setattr(limits, "MAX_ENTRIES", 3)
    for count in (4, 4000):
        crowded = build_zip(dict.fromkeys(map(str, range(count)), b""))
        assert list_outcomes(("z", crowded)) == [("z", "the ZIP file holds more than the limit of 3 files")]


@given(st.dictionaries(st.integers(4, 200), st.integers(0, 255)))
def test_corrupt_archive_yields_an_item(changes):
    data = bytearray(build_zip({"a.jpg": b"1" * 50, "b.jpg": b"2" * 50}))
    for place, value in changes.items():
        data[place] = value
    found = list(iterate_items([("z", bytes(data))]))
    assert found and all((item.data is None) != (item.reason is None) for item in found)
