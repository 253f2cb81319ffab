"""The trainer against an independent PyTorch model with the same weights and batches."""

import pytest
import reference_model
import torch
from trainer_runs import NORMS, SMALL, Runs

ARMS = [{"norm": norm} for norm in NORMS] + [
    {"norm": "geonorm", "decay": "sqrt", "embedding_norm": False, "input_norm": True},
    {"norm": "geonorm", "decay": "linear", "clamp": 0.01, "step_size": 2.5, "seed": 7},
    {"norm": "geonorm", "decay": "none", "positions": "learned", "tie_embeddings": True},
    {"norm": "sandwich", "norm_layer": "rmsnorm", "grad_clip": 0, "beta1": 0.8, "beta2": 0.99},
    {"norm": "pre", "tie_embeddings": True, "grad_clip": 0.1, "weight_decay": 5},
]


@pytest.fixture(
    scope="module", params=ARMS, ids=lambda arm: "-".join(str(value) for value in arm.values())
)
def pair(request, tmp_path_factory):
    """Our run, then the reference's model and steps."""
    torch.set_num_threads(1)
    params = {**SMALL, "lr": 3e-3, "warmup_steps": 3, **request.param}
    runs = Runs(tmp_path_factory.mktemp("parity"))
    ours = runs.train({**params, "micro_batch_size": 4}, threads=2)
    model = reference_model.Model(reference_model.Recipe(**params), 256)
    steps = reference_model.train(model, runs.train_tokens)
    return ours, model, steps, model.validation_loss(runs.val_tokens)


def test_ten_successive_losses_and_the_validation_loss_agree(pair):
    ours, _, steps, val_loss = pair
    assert ours.values("loss") == pytest.approx([step.loss for step in steps], abs=2e-5)
    assert ours.values("grad_norm") == pytest.approx([step.grad_norm for step in steps], rel=1e-4)
    assert ours.values("lr") == pytest.approx([step.lr for step in steps], rel=1e-12)
    assert ours.series("val_loss")[10] == pytest.approx(val_loss, abs=2e-5)
