"""Encoders for each file format and variant that clinics produce."""

import io
from functools import partial

import cv2
import imagecodecs
import jpeg_ls
import numpy as np
import pillow_heif
import pypdfium2 as pdfium
import tifffile
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

# The transpose from the upright image to the stored image, for each EXIF orientation.
_STORAGE_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def encode_with_pillow(pixels, format, mode=None, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(buffer, format, **options)
    return buffer.getvalue()


def encode_jpeg(pixels, mode=None, **options):
    return encode_with_pillow(pixels, "JPEG", mode, quality=98, subsampling=0, **options)


def encode_png(pixels):
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1))


def create_orientation_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def encode_with_orientation(pixels, orientation, format="JPEG", **options):
    exif = create_orientation_exif(orientation)
    stored = np.asarray(Image.fromarray(pixels).transpose(_STORAGE_TRANSPOSES[orientation]))
    return (
        encode_jpeg(stored, exif=exif)
        if format == "JPEG"
        else encode_with_pillow(stored, format, exif=exif, lossless=True, **options)
    )


def scale_to_bit_depth(pixels, bits):
    return np.round(pixels * np.float32((2**bits - 1) / 255)).astype(np.uint16)


def add_alpha_channel(pixels):
    """The border is transparent, and hides a bright colour."""
    foreground = pixels.max(axis=2, keepdims=True) > 0
    return np.where(
        foreground, np.dstack([pixels, np.full_like(foreground, 255, np.uint8)]), np.uint8([0, 255, 90, 0])
    )


def encode_tiff(*pages, **options):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer, byteorder=options.pop("byteorder", "<")) as writer:
        for page in pages:
            writer.write(page, metadata=None, **{"photometric": "rgb", **options})
    return buffer.getvalue()


def encode_dicom(*frames, syntax=uid.ExplicitVRLittleEndian, model="RGB", bits=8, planar=False, **tags):
    """Ophthalmic Photography. `frames` are 8-bit RGB; `bits` of more than 8 are stored in 16."""
    frames = [frame if bits == 8 else scale_to_bit_depth(frame, bits) for frame in frames]
    if model == "YBR_FULL":
        frames = [cv2.cvtColor(frame, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]].copy() for frame in frames]
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(
        {
            "SOPClassUID": f"1.2.840.10008.5.1.4.1.1.77.1.5.{1 if bits == 8 else 2}",
            "SOPInstanceUID": "2.25.3",
            "SeriesInstanceUID": "2.25.2",
            "StudyInstanceUID": "2.25.1",
            "Modality": "OP",
            "Rows": frames[0].shape[0],
            "Columns": frames[0].shape[1],
            "NumberOfFrames": len(frames),
            "SamplesPerPixel": 1 if model.startswith("MONO") else 3,
            "PhotometricInterpretation": model,
            "PlanarConfiguration": int(planar),
            "BitsAllocated": 8 * frames[0].itemsize,
            "BitsStored": bits,
            "HighBit": bits - 1,
            "PixelRepresentation": 0,
        }
    )
    dataset.update(tags)
    if syntax.is_encapsulated:
        dataset.PixelData = encapsulate(
            [bytes(_compress_frame(frame, syntax, model, bits, planar)) for frame in frames]
        )
    else:
        dataset.PixelData = b"".join((np.moveaxis(f, 2, 0) if planar else f).tobytes() for f in frames)
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def _compress_frame(frame, syntax, model, bits, planar):
    codec_options = {"colorspace": "RGB", "outcolorspace": "RGB", "bitspersample": bits}
    if syntax == uid.JPEGBaseline8Bit:
        return encode_jpeg(frame, keep_rgb=model == "RGB")
    if syntax == uid.JPEGExtended12Bit:
        return imagecodecs.jpeg8_encode(frame, 98, subsampling="444", bitspersample=12)
    if syntax == uid.JPEGLosslessSV1:
        return imagecodecs.jpeg8_encode(frame, lossless=True, predictor=1, **codec_options)
    if syntax == uid.JPEGLSLossless and planar:
        return jpeg_ls.encode_array(np.moveaxis(frame, 2, 0).copy(), interleave_mode=0)
    if syntax == uid.JPEGLSLossless:
        return imagecodecs.jpegls_encode(frame)
    lossless = syntax == uid.JPEG2000Lossless
    return imagecodecs.jpeg2k_encode(
        frame, 0 if lossless else 52, codecformat="j2k", reversible=lossless, mct=model != "RGB"
    )


def encode_pdf(*pages, rotation=0):
    """Each page lists (JPEG bytes or RGB pixels, the matrix that places them)."""
    document = pdfium.PdfDocument.new()
    for pictures in pages:
        page = document.new_page(600, 800)
        for content, matrix in pictures:
            image = pdfium.PdfImage.new(document)
            if isinstance(content, bytes):
                image.load_jpeg(io.BytesIO(content), inline=True)
            else:
                image.set_bitmap(pdfium.PdfBitmap.from_pil(Image.fromarray(content)))
            image.set_matrix(pdfium.PdfMatrix(*matrix))
            page.insert_obj(image)
        page.gen_content()
        page.set_rotation(rotation)
    buffer = io.BytesIO()
    document.save(buffer)
    document.close()
    return buffer.getvalue()


def encapsulate_pdf(document, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.update({"SOPClassUID": uid.EncapsulatedPDFStorage, "SOPInstanceUID": "2.25.3", **tags})
    dataset.EncapsulatedDocument = document
    dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def encode_ppm(pixels, bits, stated=None):
    header = f"P6\n# a comment\n{pixels.shape[1]} {pixels.shape[0]}\n{2 ** (stated or bits) - 1}\n"
    return header.encode() + scale_to_bit_depth(pixels, bits).astype(">u2").tobytes()


def encode_heic(*pictures, **options):
    file = pillow_heif.HeifFile()
    for pixels in pictures:
        file.add_from_pillow(Image.fromarray(pixels))
    file.save(buffer := io.BytesIO(), quality=80, chroma=444, enc_params={"preset": "ultrafast"}, **options)
    return buffer.getvalue()


CENTRED_PLACEMENT = (400, 0, 0, 400, 100, 200)


def create_logo():
    pixels = cv2.circle(np.full((400, 400, 3), 255, np.uint8), (200, 200), 150, (200, 60, 20), cv2.FILLED)
    return encode_jpeg(pixels), (60, 0, 0, 60, 20, 720)


def encode_pdf_in_strips(pixels):
    strips, top, placed = np.array_split(pixels, 9), 600, []
    for strip in strips:
        height = 400 * len(strip) / len(pixels)
        top -= height
        placed.append((strip, (400, 0, 0, height, 100, top)))
    return encode_pdf(placed)


LOSSLESS_ENCODERS = {
    "PNG": encode_png,
    "PNG with alpha": lambda p: encode_png(add_alpha_channel(p)),
    "PNG, wholly transparent": lambda p: encode_png(np.dstack([p, np.zeros_like(p[..., 0])])),
    "PNG, 16 bits": lambda p: encode_png(scale_to_bit_depth(p, 16)),
    "PNG, 12 bits in 16": lambda p: encode_png(scale_to_bit_depth(p, 12)),
    "PNG, 16 bits with alpha": lambda p: encode_png(scale_to_bit_depth(add_alpha_channel(p), 16)),
    "BMP": partial(encode_with_pillow, format="BMP"),
    "WebP, lossless": partial(encode_with_pillow, format="WEBP", lossless=True, method=0),
    "PPM": partial(encode_with_pillow, format="PPM"),
    "PPM, 12 bits": partial(encode_ppm, bits=12),
    "PPM, 12 bits said to be 16": partial(encode_ppm, bits=12, stated=16),
    "JPEG 2000": partial(encode_with_pillow, format="JPEG2000"),
    "JPEG 2000, a bare codestream of 12 bits": lambda p: bytes(
        imagecodecs.jpeg2k_encode(scale_to_bit_depth(p, 12), 0, codecformat="j2k", bitspersample=12)
    ),
    "TIFF": encode_tiff,
    "TIFF, LZW": partial(encode_tiff, compression="lzw", predictor=True),
    "TIFF, tiled": partial(encode_tiff, compression="zlib", tile=(64, 64)),
    "TIFF, planar": lambda p: encode_tiff(np.moveaxis(p, 2, 0), planarconfig="separate"),
    "TIFF with alpha": lambda p: encode_tiff(add_alpha_channel(p), extrasamples=["unassalpha"]),
    "TIFF, CMYK": partial(encode_with_pillow, format="TIFF", mode="CMYK"),
    "TIFF, 16 bits, big-endian": lambda p: encode_tiff(scale_to_bit_depth(p, 16), byteorder=">"),
    "TIFF, 14 bits in 16": lambda p: encode_tiff(scale_to_bit_depth(p, 14)),
    "TIFF, 12 bits in 16": lambda p: encode_tiff(scale_to_bit_depth(p, 12)),
    "TIFF, floating point": lambda p: encode_tiff(p / np.float32(255)),
    "DICOM": encode_dicom,
    "DICOM, implicit and planar": partial(encode_dicom, syntax=uid.ImplicitVRLittleEndian, planar=True),
    "DICOM, 16 bits": partial(encode_dicom, bits=16),
    "DICOM, 12 bits": partial(encode_dicom, bits=12),
    "DICOM, 12 bits said to be 16": partial(encode_dicom, bits=12, BitsStored=16, HighBit=15),
    "DICOM, lossless JPEG": partial(encode_dicom, syntax=uid.JPEGLosslessSV1),
    "DICOM, lossless JPEG, 16 bits": partial(encode_dicom, syntax=uid.JPEGLosslessSV1, bits=16),
    "DICOM, JPEG-LS": partial(encode_dicom, syntax=uid.JPEGLSLossless),
    "DICOM, JPEG-LS in planes": partial(encode_dicom, syntax=uid.JPEGLSLossless, planar=True),
    "DICOM, JPEG-LS in planes, 12 bits": partial(
        encode_dicom, syntax=uid.JPEGLSLossless, planar=True, bits=12
    ),
    "DICOM with a PDF": lambda p: encapsulate_pdf(encode_pdf([(p, CENTRED_PLACEMENT)])),
    "DICOM, lossless JPEG 2000": partial(encode_dicom, syntax=uid.JPEG2000Lossless, model="YBR_RCT"),
    "DICOM, lossless JPEG 2000, 16 bits": partial(encode_dicom, syntax=uid.JPEG2000Lossless, bits=16),
    "PDF, lossless": lambda p: encode_pdf([(p, CENTRED_PLACEMENT)]),
    "PDF in strips": encode_pdf_in_strips,
    **{
        f"TIFF, orientation {n}": partial(encode_with_orientation, orientation=n, format="TIFF")
        for n in (2, 6)
    },
    **{
        f"PNG, orientation {n}": partial(encode_with_orientation, orientation=n, format="PNG") for n in (2, 8)
    },
    "WebP, orientation 5": partial(encode_with_orientation, orientation=5, format="WEBP"),
}

LOSSY_ENCODERS = {
    "JPEG": encode_jpeg,
    "JPEG, progressive": partial(encode_jpeg, progressive=True),
    "JPEG, CMYK": partial(encode_jpeg, mode="CMYK"),
    "JPEG, padded": lambda p: encode_jpeg(p)[:-2] + bytes(20) + b"\xff\xd9" + b"a camera's trailer",
    "WebP": partial(encode_with_pillow, format="WEBP", quality=98, method=0),
    "AVIF": partial(encode_with_pillow, format="AVIF", quality=95, speed=10),
    "AVIF, orientation 7": partial(
        encode_with_orientation, orientation=7, format="AVIF", quality=95, speed=10
    ),
    "HEIC": encode_heic,
    "HEIC, orientation 6": lambda p: encode_heic(
        np.rot90(p).copy(), exif=create_orientation_exif(6).tobytes()
    ),
    "TIFF, JPEG": partial(encode_tiff, compression="jpeg", compressionargs={"level": 98}),
    "TIFF, YCbCr": partial(encode_with_pillow, format="TIFF", mode="YCbCr"),
    "DICOM, YBR": partial(encode_dicom, model="YBR_FULL"),
    "DICOM, YBR, 16 bits": partial(encode_dicom, model="YBR_FULL", bits=16),
    "DICOM, YBR, lossless JPEG": partial(encode_dicom, model="YBR_FULL", syntax=uid.JPEGLosslessSV1),
    "DICOM, JPEG": partial(encode_dicom, syntax=uid.JPEGBaseline8Bit, model="YBR_FULL_422"),
    "DICOM, JPEG of RGB": partial(encode_dicom, syntax=uid.JPEGBaseline8Bit),
    "DICOM, JPEG, 12 bits": partial(
        encode_dicom, syntax=uid.JPEGExtended12Bit, model="YBR_FULL_422", bits=12
    ),
    "DICOM, JPEG 2000": partial(encode_dicom, syntax=uid.JPEG2000, model="YBR_ICT"),
    "PDF by Pillow": partial(encode_with_pillow, format="PDF", quality=98, subsampling=0),
    "PDF with a logo": lambda p: encode_pdf([create_logo(), (encode_jpeg(p), CENTRED_PLACEMENT)]),
    **{
        f"JPEG, orientation {n}": partial(encode_with_orientation, orientation=n) for n in _STORAGE_TRANSPOSES
    },
}

ENCODERS = LOSSLESS_ENCODERS | LOSSY_ENCODERS
