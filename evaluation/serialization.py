"""Store a report as NumPy arrays and JSON. Unlike a pickle, loading it cannot execute code."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from evaluation.report.analysis import Report


def save_report(report: Report, path: Path) -> None:
    arrays: list[np.ndarray] = []

    def pack_column(name: Any, values: pd.Series) -> dict[str, Any]:
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            arrays.append(values.to_numpy())
            return {"name": name, "array": len(arrays)}
        codes, distinct = pd.factorize(values)  # Dictionary encoding stores each item's text once.
        arrays.append(codes.astype(np.int32))
        return {"name": name, "array": len(arrays), "values": distinct.tolist()}

    def pack_frame(frame: pd.DataFrame) -> list[dict[str, Any]]:
        return [pack_column(name, values) for name, values in frame.items()]

    attributes = {field.name: getattr(report, field.name) for field in fields(report)}
    views = {name: pack_frame(frame) for name, frame in attributes.pop("views").items()}
    frames = {
        name: pack_frame(attributes.pop(name))
        for name in list(attributes)
        if isinstance(attributes[name], pd.DataFrame)
    }
    header = orjson.dumps([frames, views, attributes], option=orjson.OPT_SERIALIZE_NUMPY)
    with path.open("wb") as file:
        np.savez(file, np.frombuffer(header, np.uint8), *arrays)


def load_report(path: Path) -> Report:
    with np.load(path, allow_pickle=False) as file:

        def unpack_column(packed: dict[str, Any]) -> pd.Series:
            array = file[f"arr_{packed['array']}"]
            if "values" in packed:  # A missing value has the code -1.
                array = np.array([*packed["values"], None], dtype=object)[array]
            return pd.Series(array, dtype=array.dtype)

        def unpack_frames(frames: dict[str, list]) -> dict[str, pd.DataFrame]:
            return {
                name: pd.DataFrame({packed_column["name"]: unpack_column(packed_column) for packed_column in frame})
                for name, frame in frames.items()
            }

        frames, views, attributes = orjson.loads(file["arr_0"].tobytes())
        return Report(**unpack_frames(frames), views=unpack_frames(views), **attributes)
