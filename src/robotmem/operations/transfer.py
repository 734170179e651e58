"""`import_` and `export`: the choice between our own format and a data set's."""

from pathlib import Path
from typing import cast

from robotmem.core import inputs, results
from robotmem.core.errors import ValidationError
from robotmem.core.progress import Progress
from robotmem.formats import format_of
from robotmem.formats.exporting import export_data
from robotmem.formats.importing import import_data
from robotmem.replication import export as own_export
from robotmem.replication import import_ as own_import
from robotmem.runtime import Runtime


def import_(
    runtime: Runtime, path: Path, asked: inputs.Importing, progress: Progress
) -> results.ImportedData:
    name = format_of(path)
    if asked.topics and name != "rosbag":
        raise ValidationError(f"topics: expected a ROS bag to choose from, found none at {path}.")
    if name is None:
        return cast(results.ImportedData, own_import.import_(runtime, path, progress))
    return import_data(runtime, name, path, asked.topics, progress)


def export(
    runtime: Runtime, path: Path, asked: inputs.Exporting, progress: Progress
) -> results.Exported:
    if asked.fps and asked.format != "lerobot":
        raise ValidationError(f'fps: expected format="lerobot" with it, found "{asked.format}".')
    write = own_export.export if asked.format == "robotmem" else export_data
    return write(runtime, path, asked, progress)
