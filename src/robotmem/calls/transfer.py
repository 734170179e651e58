"""`import_` and `export`: the choice between our own format and a data set's."""

from pathlib import Path
from typing import cast

from robotmem.calls.datasets import export_data, import_data
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import ValidationError
from robotmem.core.progress import Progress
from robotmem.formats import format_of_file, format_of_folder
from robotmem.sync import export as own_export
from robotmem.sync import import_ as own_import
from robotmem.sync.paths import beginning, file_errors, is_idle_file


def format_of(path: Path) -> str | None:
    """None for a file that can only be an export of our own."""
    with file_errors(path):
        if path.is_dir():
            return format_of_folder(path)
        if not is_idle_file(path) or b'"robotmem-export"' in (start := beginning(path)):
            return None
    return format_of_file(path, start)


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
