"""Reading an image as a viewer would show it."""

import io
from pathlib import Path
from typing import Any

from fstore.api import Error, literal, require

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
"""Pillow knows more, but hands some of them to other programs."""
_LONGEST = 20
"""A model scales the short side up and looks at the middle, so more than this many times that side wastes memory."""


def picture(value: str | bytes, root: Path, row: str) -> Any:
    """A path's or a blob's image: upright, in RGB, on white where it is transparent."""
    images, operations = require("PIL.Image", "image"), require("PIL.ImageOps", "image")
    try:
        with images.open(io.BytesIO(value) if isinstance(value, bytes) else root / value, formats=_FORMATS) as opened:
            image = operations.exif_transpose(opened)
        if image.mode.startswith("I"):  # converting would clip 16 bits at 255
            image = image.convert("I").point(lambda level: level / 257)
        if image.has_transparency_data:
            image = images.alpha_composite(images.new("RGBA", image.size, "white"), image.convert("RGBA"))
        across, down = (max(0, side - _LONGEST * min(image.size)) // 2 for side in image.size)
        return operations.crop(image.convert("RGB"), (across, down))
    except Exception as error:  # each decoder has its own
        what = f"a blob of {len(value):,} bytes" if isinstance(value, bytes) else literal(value[:200])
        is_unknown = isinstance(error, images.UnidentifiedImageError)
        cause = f"it is none of {', '.join(_FORMATS)}" if is_unknown else getattr(error, "strerror", None) or error
        raise Error(f"cannot read the image in {row} ({what}): {cause}. Correct it, or make it NULL.") from error
