"""A matrix in binary: the arrays of a JSON body, as `numpy.savez` writes them."""

import math
import zipfile
from typing import IO, Any

import numpy as np

from leastwise.core.errors import InvalidData, InvalidRequest, LeastwiseError, quoted
from leastwise.core.work import checkpoint, reserve
from leastwise.tables.formats.packed import open_member, open_zip
from leastwise.tables.formats.records import may_be_rounded

_NAMES = ("x", "y", "weights", "groups", "truth", "feature_names")
_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}


def parse_arrays(content: bytes) -> dict[str, Any]:
    try:
        with open_zip(content) as archive:
            return dict(_read(archive, entry) for entry in archive.infolist())
    except LeastwiseError:
        raise
    except Exception as error:  # zipfile and numpy raise many kinds for a damaged file
        raise InvalidRequest("The body is not a whole .npz file, as numpy.savez writes.") from error


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> tuple[str, Any]:
    name = entry.filename.removesuffix(".npy")
    if name not in _NAMES:
        raise InvalidRequest(f"{quoted(name)} is not one of the arrays {', '.join(_NAMES)}.")
    checkpoint()
    with open_member(archive, entry) as file:
        reserve(entry.file_size, "The arrays")  # no more is read, whatever its header says
        array = _array(name, file, entry.file_size)
    long_codes = name == "groups" and array.dtype.kind in "iu" and may_be_rounded(array)
    if array.dtype.kind == "U" or long_codes:
        return name, array.tolist()
    array = array.astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        row = int(np.argwhere(~np.isfinite(array))[0, 0])
        fault = "input should be a finite number"
        raise InvalidData(f"`{name}[{row}]` is not valid: {fault}.", errors=[([name, row], fault)])
    return name, array


def _array(name: str, file: IO[bytes], size: int) -> Any:
    """Read an array after a check of its header, since numpy allocates whatever that announces."""
    shape, _, dtype = _HEADER_READERS[np.lib.format.read_magic(file)](file)
    count = math.prod(shape)
    if (
        dtype.kind not in "fiuU"
        or len(shape) not in (1, 2)
        or not 0 < count * dtype.itemsize < size
    ):
        raise InvalidData(f"`{name}` must be a whole array of numbers or names, in 1 or 2 axes.")
    reserve(count * (100 if dtype.kind == "U" else 1 + 8 * (dtype != "f8")), "The arrays")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)
