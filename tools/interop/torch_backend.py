"""Runs a model that PyTorch has exported through scull.backend, and prints the errors as JSON.

The arguments name modules to import first, in that order. python_package.py runs this file with the
installed package on its path.
"""

import contextlib
import importlib
import io
import json
import sys

for first in sys.argv[1:]:
    importlib.import_module(first)

import numpy as np  # noqa: E402
import onnx  # noqa: E402
import onnxruntime  # noqa: E402
import torch  # noqa: E402

import scull.backend  # noqa: E402


def exported(model: torch.nn.Module, example: torch.Tensor) -> onnx.ModelProto:
    free = {0: torch.export.Dim("rows"), 2: torch.export.Dim("length", min=4, max=64)}
    with contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(model, (example,), dynamo=True, dynamic_shapes=(free,))
    return program.model_proto


def main() -> None:
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(
        nn.Conv1d(3, 8, 3, padding=1),
        nn.BatchNorm1d(8),
        nn.GELU(),
        nn.Conv1d(8, 8, 3, groups=2),
        nn.GroupNorm(2, 8),
        nn.Conv1d(8, 5, 1),
        nn.Softmax(dim=2),
    ).eval()
    proto = exported(model, torch.randn(2, 3, 16))
    prepared = scull.backend.prepare(proto)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    errors = {"PyTorch": 0.0, "ONNX Runtime": 0.0}
    for rows, length in ((2, 16), (1, 5), (7, 40)):
        x = torch.randn(rows, 3, length)
        (ours,) = prepared.run([x])
        (theirs,) = session.run(None, {proto.graph.input[0].name: x.numpy()})
        for peer, expected in (("PyTorch", model(x).detach().numpy()), ("ONNX Runtime", theirs)):
            error = np.abs(ours - expected).max() if ours.shape == expected.shape else np.inf
            errors[peer] = float(np.maximum(errors[peer], error))
    json.dump(errors, sys.stdout)


if __name__ == "__main__":
    main()
