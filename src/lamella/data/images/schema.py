"""How pictures become an array of 8-bit pixels."""

import msgspec


class ImageSchema(msgspec.Struct, frozen=True, kw_only=True, tag="images", forbid_unknown_fields=True):
    """The size that pictures are brought to, and the factor that a model applies to their pixels."""

    height: int
    width: int
    channels: int
    scale: float = 1 / 255
