"""Streaming PDF concatenation. The library mergers keep every page in memory."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

from pypdf import PdfReader
from pypdf.generic import ArrayObject, DictionaryObject, IndirectObject, NameObject, PdfObject

_HEADER = b"%PDF-1.7\n%\x80\x80\x80\x80\n"
_CATALOG, _PAGES = 1, 2  # object numbers


def concatenate_pdfs(documents: Iterable[bytes]) -> Iterator[bytes]:
    """Yield one PDF with the pages of Typst's `documents`, without their outlines and tags.

    Object numbers are offset per document, and each page tree becomes a branch of the root tree.
    """
    yield _HEADER
    written, pages, branches = len(_HEADER), 0, []
    offsets = [0, 0]  # by object number, from 1
    for document in documents:
        reader, shift = PdfReader(io.BytesIO(document)), len(offsets)
        branch = reader.root_object.raw_get("/Pages").idnum
        branches.append(b"%d 0 R" % (branch + shift))
        pages += len(reader.pages)
        for number in range(1, max(reader.xref[0]) + 1):
            body, item = io.BytesIO(), _renumber_references(reader.get_object(number), shift)
            if number == branch and isinstance(item, DictionaryObject):
                item[NameObject("/Parent")] = IndirectObject(_PAGES, 0, None)
            item.write_to_stream(body)
            offsets.append(written)
            yield (chunk := _format_object(number + shift, body.getvalue()))
            written += len(chunk)
    for number, text in (
        (_CATALOG, b"<</Type/Catalog/Pages %d 0 R>>" % _PAGES),
        (_PAGES, b"<</Type/Pages/Count %d/Kids[%b]>>" % (pages, b" ".join(branches))),
    ):
        offsets[number - 1] = written
        yield (chunk := _format_object(number, text))
        written += len(chunk)
    size = len(offsets) + 1
    yield b"xref\n0 %d\n0000000000 65535 f \n" % size + b"".join(
        b"%010d 00000 n \n" % offset for offset in offsets
    )
    yield b"trailer\n<</Size %d/Root %d 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, _CATALOG, written)


def _format_object(number: int, body: bytes) -> bytes:
    return b"%d 0 obj\n%b\nendobj\n" % (number, body)


def _renumber_references(item: Any, shift: int) -> PdfObject:
    if isinstance(item, IndirectObject):
        return IndirectObject(item.idnum + shift, 0, None)
    if isinstance(item, DictionaryObject):
        item.update({key: _renumber_references(item.raw_get(key), shift) for key in item})
    elif isinstance(item, ArrayObject):
        item[:] = [_renumber_references(child, shift) for child in item]
    return item
