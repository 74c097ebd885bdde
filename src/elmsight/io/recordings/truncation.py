"""Detect a truncated video from the sizes that its container declares.

FFmpeg ends most such files as if they were complete. Their declared duration is no evidence: it
may include a longer audio track, or a last frame that is held.
"""

import os
import re
from pathlib import Path

_HEADER_BYTES = 282  # the longest: an Ogg page with 255 segments
_TS_LAYOUTS = (188, 0), (192, 4)  # packet size and sync byte offset: MPEG-TS, and AVCHD
_TS_PROBE_BYTES = 3 * 192
_MAX_PADDING_BYTES = 2**16  # that a webcam leaves after a JPEG
_BOX_TYPES = b"ftyp moov mdat moof mfra sidx styp free skip wide uuid meta".split()
_ASF_DATA_PREFIXES = b"\x30\x26\xb2\x75", b"\x36\x26\xb2\x75"  # the header and the data object


def is_truncated(path: str) -> bool:
    """Return whether a file ends within a unit of its container."""
    if not Path(path).is_file():  # a pipe cannot be read twice
        return False
    with Path(path).open("rb") as file:
        head, offset, file_size = file.read(_TS_PROBE_BYTES), 0, file.seek(0, os.SEEK_END)
        for packet_size, sync_offset in _TS_LAYOUTS:
            if head[sync_offset::packet_size].startswith(b"GGG"):
                file.seek(file_size - file_size % packet_size + sync_offset)
                return file.read(1) == b"G"  # a partial packet, as opposed to padding
        if head.startswith(b"\xff\xd8\xff"):  # raw MJPEG: the last scan needs its end marker
            file.seek(max(file_size - _MAX_PADDING_BYTES, 0))
            return not re.search(rb"\xff\xd9(?!.*\xff\xda)", file.read(), re.S)
        parsers = (parser for signature, parser in _PARSERS if re.match(signature, head, re.S))
        parse_size = next(parsers, None)
        while parse_size and offset < file_size:
            file.seek(offset)
            if not (size := parse_size(file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"))):
                break
            offset += size
    return offset > file_size


# Each parser returns the distance to the next unit, or 0 if that is unknown.


def _parse_box_size(header: bytes) -> int:
    size = int.from_bytes(header[:4])
    if header[4:8] not in _BOX_TYPES:  # cameras append trailers that are not boxes
        return 0
    return int.from_bytes(header[8:16]) if size == 1 else size


def _parse_ebml_size(header: bytes) -> int:
    start = 9 - header[0].bit_length()  # an ID and a size both start with their length, in unary
    length = 9 - header[start].bit_length()
    if start not in (1, 4) or length > 8:  # no segment, cluster or block: a trailer
        return 0
    size = int.from_bytes(header[start : start + length]) - 2 ** (7 * length)
    is_unknown = size == 2 ** (7 * length) - 1  # as browsers write it; the children have sizes
    return start + length + (0 if is_unknown else size)


def _parse_riff_size(header: bytes) -> int:
    size = int.from_bytes(header[4:8], "little")
    return 8 + size if header.startswith(b"RIFF") and 0 < size < 2**32 - 1 else 0


def _parse_asf_size(header: bytes) -> int:
    return int.from_bytes(header[16:24], "little") if header.startswith(_ASF_DATA_PREFIXES) else 0


def _parse_ogg_size(header: bytes) -> int:
    return 27 + header[26] + sum(header[27 : 27 + header[26]]) if header.startswith(b"OggS") else 0


def _parse_klv_size(header: bytes) -> int:
    if not header.startswith(b"\x06\x0e\x2b\x34"):
        return 0
    length = max(header[16] - 128, 0)  # of a size in BER's long form
    return 17 + length + (int.from_bytes(header[17 : 17 + length]) if length else header[16])


def _parse_flv_size(header: bytes) -> int:
    if header.startswith(b"FLV"):
        return 13
    return 15 + int.from_bytes(header[1:4]) if header[0] in (8, 9, 18) else 0


def _parse_pack_size(header: bytes) -> int:
    if header.startswith(b"\0\0\1\xba"):  # a pack header of MPEG-2, or of MPEG-1
        return 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12
    return 6 + int.from_bytes(header[4:6]) if b"\0\0\1\xbb" <= header < b"\0\0\2" else 0


_PARSERS = (
    (rb"\0\0\x01\xba", _parse_pack_size),  # MPEG program streams
    (rb"....(ftyp|moov|mdat|wide)", _parse_box_size),  # MP4, MOV
    (rb"\x1a\x45\xdf\xa3", _parse_ebml_size),  # Matroska, WebM
    (rb"RIFF", _parse_riff_size),  # AVI
    (rb"\x30\x26\xb2\x75", _parse_asf_size),  # WMV
    (rb"FLV", _parse_flv_size),
    (rb"OggS", _parse_ogg_size),
    (rb"\x06\x0e\x2b\x34", _parse_klv_size),  # MXF
)
