"""The kinds of input. Each is one module that defines an Encoder, and one name in `Schema`."""

from typing import get_args

from lamella.data.encoders.image import ImageEncoder
from lamella.data.encoders.table import TableEncoder
from lamella.data.encoders.text import TextEncoder
from lamella.data.encoders.video import VideoEncoder

Schema = VideoEncoder | ImageEncoder | TextEncoder | TableEncoder
"""What a model file may hold. Data is of the first kind that claims it."""

KINDS: tuple[type[Schema], ...] = get_args(Schema)
