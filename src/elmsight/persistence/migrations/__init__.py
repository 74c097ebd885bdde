"""Conversion of older model formats, one step at a time. No other package knows them."""

from elmsight.persistence.document import Data, Tensors, unpack_document
from elmsight.persistence.migrations import format_1, format_1_images, format_1_tables, format_2


def migrate_document(version: int, text: str, tensors: Tensors) -> Data:
    """Return the current format's document for the contents of a file of format 1 or 2."""
    if version == 1:
        migrations = format_1_tables.MIGRATIONS | format_1_images.MIGRATIONS
        return format_2.migrate_record(format_1.parse_document(text, tensors, migrations))
    return format_2.migrate_record(unpack_document(text, tensors))
