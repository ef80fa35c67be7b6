"""Writes the data, first weights and ONNX export that every side of a comparison reads."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors.numpy import save_file
from torch_models import used_model
from workloads import (
    CHECKED_FOLDER,
    CHECKED_ONNX_FILE,
    DATA_FILE,
    FOLDER,
    FOLDER_DATA_FILE,
    ONNX_FILE,
    WEIGHTS_FILE,
    Array,
    Workload,
)

STATISTICS_ROWS = 4


def export(model: Any, rows: Array, path: Path, *, any_batch: bool) -> None:
    """Keeps batch norm apart from the convolutions, and dropout if the model is training."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            (torch.from_numpy(rows),),
            path,
            input_names=["x"],
            output_names=["scores"],
            dynamo=False,
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
            dynamic_axes={"x": {0: "batch"}} if any_batch else None,
        )


def write_folders(model: Any, data: dict[str, Array], folder: Path) -> None:
    """Saves a model of transformers, once more without dropout, and the data under its names."""
    model.save_pretrained(folder / FOLDER)
    config = json.loads((folder / FOLDER / "config.json").read_text())
    (folder / CHECKED_FOLDER).mkdir()
    (folder / CHECKED_FOLDER / "model.safetensors").symlink_to(
        folder / FOLDER / "model.safetensors"
    )
    without_dropout = config | {key: 0.0 for key in config if "dropout" in key}
    (folder / CHECKED_FOLDER / "config.json").write_text(json.dumps(without_dropout))
    inputs = {model.main_input_name: data["x"], "label": data["label"]}
    if "input_ids" in inputs:
        inputs["attention_mask"] = (data["x"] != 0).astype("int64")
    save_file(inputs, folder / FOLDER_DATA_FILE)


def write_for_training(name: str, workload: Workload, folder: Path) -> int:
    """Returns the number of parameters."""
    data = workload.data()
    model = used_model(name, data["x"][:STATISTICS_ROWS])
    save_file(data, folder / DATA_FILE)
    state = {key: v.numpy() for key, v in model.state_dict().items() if v.is_floating_point()}
    save_file(state, folder / WEIGHTS_FILE)
    if workload.from_folder:
        write_folders(model.model, data, folder)
    else:
        if workload.dropout:
            export(model, data["x"][:2], folder / CHECKED_ONNX_FILE, any_batch=True)
        export(model.train(workload.dropout), data["x"][:2], folder / ONNX_FILE, any_batch=True)
    return sum(parameter.numel() for parameter in model.parameters())


def write_for_inference(name: str, workload: Workload, folder: Path) -> None:
    rows = workload.data()["x"][:STATISTICS_ROWS]
    save_file({"x": rows[:1]}, folder / DATA_FILE)
    export(used_model(name, rows), rows[:1], folder / ONNX_FILE, any_batch=False)
