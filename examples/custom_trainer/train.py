"""A trainer of your own: a small MLP that predicts the next token from the last few.

geosweep starts it with the path of a job file, and reads the JSON lines that it prints.
sweep.yaml has the command, and docs/trainer-protocol.md the whole protocol.
"""

import json
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh}
CONTEXT, EMBEDDING, BATCH_SIZE = 8, 16, 128
EXIT_BAD_CHECKPOINT, EXIT_TERMINATED = 65, 143


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def build_model(params: dict[str, Any], vocab_size: int) -> nn.Module:
    return nn.Sequential(
        nn.Embedding(vocab_size, EMBEDDING),
        nn.Flatten(),
        nn.Linear(CONTEXT * EMBEDDING, params["hidden"]),
        ACTIVATIONS[params["activation"]](),
        nn.Linear(params["hidden"], vocab_size),
    )


def loss_at(model: nn.Module, tokens: np.ndarray, starts: np.ndarray, device: str) -> torch.Tensor:
    windows = tokens[starts[:, None] + np.arange(CONTEXT + 1)].astype(np.int64)
    batch = torch.from_numpy(windows).to(device)
    return nn.functional.cross_entropy(model(batch[:, :-1]), batch[:, -1])


def main() -> int:
    asked_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: asked_to_stop.set())

    job = json.loads(Path(sys.argv[1]).read_text())
    params, dataset, device = job["params"], job["dataset"], job["device"]
    train = np.memmap(dataset["train"], dataset["dtype"], mode="r")
    val = np.memmap(dataset["val"], dataset["dtype"], mode="r")
    torch.set_num_threads(job["threads"])
    torch.manual_seed(params["seed"])
    model = build_model(params, dataset["vocab_size"]).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=params["lr"])

    if job["resume_from"]:
        try:
            state = torch.load(job["resume_from"], map_location="cpu")
        except Exception as error:
            print(f"cannot read the checkpoint: {error}", file=sys.stderr)
            return EXIT_BAD_CHECKPOINT
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])

    saved_at = time.monotonic()
    for step in range(job["start_step"] + 1, params["steps"] + 1):
        # A batch depends on the seed and the step alone, so a resumed run sees the same ones.
        random = np.random.default_rng([params["seed"], step])
        loss = loss_at(model, train, random.integers(len(train) - CONTEXT, size=BATCH_SIZE), device)
        optimizer.zero_grad()
        loss.backward()
        grad_norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        report(step=step, loss=loss.item(), grad_norm=grad_norm.item(), lr=params["lr"])

        stopping = asked_to_stop.is_set()
        due = stopping or time.monotonic() - saved_at > job["checkpoint_seconds"]
        if due and step < params["steps"]:
            path = Path(job["checkpoint_dir"]) / f"step-{step}.pt"
            torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)
            report(step=step, checkpoint=str(path))
            saved_at = time.monotonic()
            if stopping:
                return EXIT_TERMINATED

    with torch.no_grad():
        starts = np.linspace(0, len(val) - CONTEXT - 1, 4096, dtype=np.int64)
        report(step=params["steps"], val_loss=loss_at(model, val, starts, device).item())
    return 0


if __name__ == "__main__":
    sys.exit(main())
