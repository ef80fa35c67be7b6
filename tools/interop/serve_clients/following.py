"""Follows a real run of `scull train`, which starts just before the server."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from runners import BIN, Result, write_config
from serve.material import customers, features_of, write_rows
from serve.servers import Request, Response, scull_serving, wait_until

from .outcomes import predicted, rows_error, same

SUBJECT = "serve following a run"


def check_following(folder: Path) -> Iterator[Result]:
    rows = [features_of(row) for row in customers(folder)[:8]]
    request, run = Request.of_rows("churn", rows), folder / "out"
    # With so low a rate, the model goes on improving for the whole run.
    config = {
        "data": {"train": "churn.csv", "label": "Churn", "validation": 0.2},
        "optimizer": {"type": "sgd", "learning_rate": 1e-4},
        "export": {"best": {"metric": "loss"}},
        "run": {"max_steps": 6000, "eval_steps": 500, "threads": 1},
    }
    command = [str(BIN / "scull"), "train", str(write_config(config, folder))]
    responses: list[Response] = []
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as training,
        scull_serving(f"churn={run}", "--follow-seconds=0.05", "--wait") as server,
    ):

        def ask() -> Response:
            responses.append(server.ask(request))
            return responses[-1]

        wait_until(lambda: ask() and training.poll() is not None, "the run to end")
        best = predicted(run / "export/best", write_rows(folder / "new.csv", rows))

        def is_best(response: Response) -> bool:
            return response.status == 200 and not rows_error(response.json()["predictions"], best)

        wait_until(lambda: is_best(ask()), "the last export to answer as scull predict does", 30)
        refusals = server.metric("scull_refused_exports_total")
    statuses = [response.status for response in responses]
    waits = statuses.index(200)
    served = responses[waits:]
    versions = [response.version for response in served]
    expected = waits * [503] + len(served) * [200]
    yield same(SUBJECT, "503 and then only 200", statuses, expected)
    yield same(SUBJECT, "no export is refused", (training.returncode, refusals), (0, 0))
    yield same(SUBJECT, "versions rise", (versions, versions[-1] > 1), (sorted(versions), True))
    answers = {(response.version, response.body) for response in served}
    yield same(SUBJECT, "one answer from each version", len(answers), len(set(versions)))
