"""Decoding image files to the right pixels, and encoding them."""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import ExifTags, Image

MAX_PIXELS = 50_000_000
MIN_SIDE = 16
UPRIGHT = 1

cv2.setNumThreads(0)  # the parallelism is across images
PNG_DEPTH = 24
"""The byte of a PNG file that gives the bits of a sample."""


class BadFile(Exception):
    """What is wrong with one file."""


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation, 1 to 8."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    across, down = orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)
    return np.ascontiguousarray(pixels[:: -1 if down else 1, :: -1 if across else 1])


class Picture:
    """An image or mask file. Raises BadFile for one that is corrupt, cut short or past the limits."""

    def __init__(self, content: bytes) -> None:
        try:
            file = _tiff(content) if content[:2] in (b"II", b"MM") else _other(content)
        except Image.UnidentifiedImageError as error:
            raise BadFile("is not an image") from error
        except BadFile:
            raise
        except Exception as error:  # decoders raise all sorts on damaged files
            raise BadFile(f"is corrupt or cut short ({error})") from error
        self.content, self.is_lossy = content, file.lossy
        self.orientation = file.orientation if file.orientation in range(1, 9) else UPRIGHT
        self.is_plain = file.plain and self.orientation == UPRIGHT
        """Whether every reader gets the same RGB pixels from the file as it is."""
        self.samples = turned(np.atleast_3d(file.pixels), self.orientation)
        """Upright, H × W × channels, at the file's own depth, with any palette applied."""

    def rgb(self) -> np.ndarray:
        samples = self.samples
        if samples.dtype == np.uint16:
            if 0 < samples[..., :3].max() < 2**12:
                raise BadFile("uses 12 or fewer of its 16 bits, so its brightness is unknown; save it with 8 bits")
            samples = (samples >> 8).astype(np.uint8)
        if samples.dtype != np.uint8:
            raise BadFile(f"holds {samples.dtype} samples; save it with 8 or 16 bits")
        return np.ascontiguousarray(samples[..., :3] if samples.shape[2] >= 3 else samples[..., :1].repeat(3, 2))


@dataclass(frozen=True)
class _Decoded:
    pixels: np.ndarray
    orientation: int
    lossy: bool
    plain: bool = False


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or min(width, height) < MIN_SIDE:
        raise BadFile(f"is {width}×{height}; sides start at {MIN_SIDE} px, and the limit is {MAX_PIXELS:,} pixels")


def _other(content: bytes) -> _Decoded:
    image = Image.open(io.BytesIO(content), formats=["JPEG", "PNG", "BMP", "WEBP", "GIF"])
    _check_size(*image.size)
    plain = image.mode == "RGB" and image.format in ("JPEG", "PNG")
    direct = image.mode in ("RGB", "RGBA", "L", "LA", "I;16")
    if plain and image.format == "JPEG":  # OpenCV is faster here, and refuses a file that is cut short as well
        pixels = stored_image(content)
    elif plain and content[PNG_DEPTH] == 16:  # Pillow drops the low byte, which is all that a 0/1 mask has
        pixels = np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED))[..., 2::-1]
    else:
        pixels = np.asarray(image if direct else image.convert("L" if image.mode == "1" else "RGB"))
    lossy = image.format in ("JPEG", "MPO", "WEBP")
    return _Decoded(pixels, image.getexif().get(ExifTags.Base.Orientation, UPRIGHT), lossy, plain)


def _tiff(content: bytes) -> _Decoded:
    """CVC-ClinicDB's TIFFs call themselves grey and hold three channels, which Pillow and OpenCV both misread."""
    import tifffile

    kinds = tifffile.PHOTOMETRIC
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        _check_size(page.imagewidth, page.imagelength)
        lossy = page.compression == tifffile.COMPRESSION.JPEG
        pixels = page.asarray(maxworkers=1)
        if page.axes == "SYX":
            pixels = np.moveaxis(pixels, 0, -1)
        if page.photometric == kinds.PALETTE and page.colormap is not None:
            pixels = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)[pixels]
        elif page.photometric == kinds.MINISWHITE:
            pixels = ~pixels
        elif page.photometric not in (kinds.RGB, kinds.MINISBLACK) and not lossy:
            raise BadFile(f"is a {kinds(page.photometric).name} TIFF; save it as RGB")
        return _Decoded(pixels, int(page.tags.valueof("Orientation", UPRIGHT)), lossy)


def encode_image(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def encode_mask(mask: np.ndarray, depth: int = 1) -> bytes:
    """Black and white. One bit is smaller and faster; eight are what other tools expect."""
    options = [cv2.IMWRITE_PNG_BILEVEL, int(depth == 1), cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]
    return cv2.imencode(".png", mask * np.uint8(255), options)[1].tobytes()


def stored_image(content: bytes) -> np.ndarray:
    """The pixels of a plain RGB file, such as those in shards."""
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise BadFile("is corrupt or cut short")
    return pixels


def stored_mask(content: bytes) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)) >> 7


def resize_image(rgb: np.ndarray, side: int) -> np.ndarray:
    """One path for real and synthetic images: averaged when shrinking, bilinear when growing."""
    shrinks = min(rgb.shape[:2]) >= side
    return cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def resize_mask(mask: np.ndarray, side: int) -> np.ndarray:
    # Plain INTER_NEAREST would shift the mask by half a pixel against its image.
    return cv2.resize(mask, (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
