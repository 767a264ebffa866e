"""ICC profiles for colour spaces that a file names instead of embedding."""

from functools import lru_cache

import numpy as np

from redlesion.imaging.photograph import UnreadableError

Chromaticity = tuple[float, float]

_D65, _D50 = (0.3127, 0.3290), (0.3457, 0.3585)
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_SMPTE_170 = ((0.630, 0.340), (0.310, 0.595), (0.155, 0.070))
_ROMM = ((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001))

_CICP_PRIMARIES = {
    1: (_D65, ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060))),
    5: (_D65, ((0.640, 0.330), (0.290, 0.600), (0.150, 0.060))),
    6: (_D65, _SMPTE_170),
    7: (_D65, _SMPTE_170),
    9: (_D65, ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046))),
    11: ((0.314, 0.351), _P3),
    12: (_D65, _P3),
}
"""The white point and the red, green and blue primaries, by their code in ITU-T H.273."""

_CICP_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}
_CICP_HDR_TRANSFERS = (16, 18)  # PQ and HLG
_CICP_SRGB, _CICP_DISPLAY_P3, _CICP_SRGB_TRANSFER = 1, 12, 13


def build_cicp_profile(primaries_code: int, transfer_code: int) -> bytes | None:
    """Build the profile for an `nclx` box or a `cICP` chunk; None for sRGB.

    Unspecified primaries are taken as sRGB's. The video transfer functions are taken as sRGB's too.

    Raises:
        UnreadableError: The transfer function has high dynamic range, which has no one sRGB rendering.
    """
    if transfer_code in _CICP_HDR_TRANSFERS:
        raise UnreadableError("the picture has high dynamic range (HDR): export it as a standard JPEG")
    primaries_code = primaries_code if primaries_code in _CICP_PRIMARIES else _CICP_SRGB
    gamma = _CICP_GAMMAS.get(transfer_code)
    if primaries_code == _CICP_SRGB and gamma is None:
        return None
    return _build_profile(*_CICP_PRIMARIES[primaries_code], gamma)


def build_named_profile(name: str) -> bytes | None:
    """Build the profile for a defined term of DICOM's ColorSpace; None for sRGB or an unknown term."""
    match name.strip().upper():
        case "ADOBERGB":
            return _build_profile(_D65, ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), 563 / 256)
        case "ROMMRGB":
            return _build_profile(_D50, _ROMM, 1.8)
        case "DISPLAYP3":
            return build_cicp_profile(_CICP_DISPLAY_P3, _CICP_SRGB_TRANSFER)
    return None


@lru_cache(16)
def _build_profile(
    white_point: Chromaticity, primaries: tuple[Chromaticity, ...], gamma: float | None
) -> bytes:
    """With `gamma` None, the transfer function is sRGB's."""
    import imagecodecs

    encoded = np.linspace(0, 1, 1024)
    srgb_curve = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    curve = encoded**gamma if gamma else srgb_curve
    return bytes(
        imagecodecs.cms_profile(
            "rgb",
            whitepoint=(*white_point, 1.0),
            primaries=[value for primary in primaries for value in (*primary, 1.0)],
            transferfunction=np.round(curve * 65535).astype(np.uint16),
        )
    )
