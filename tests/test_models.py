import numpy as np
import pytest
import torch

from evpose import EvposeError
from evpose.recording import LabelledRecording
from evpose_sdk import build_model, load_checkpoint, save_checkpoint
from evpose_sdk.models.backbones import EdgeConv
from evpose_sdk.models.points import SliceTokens
from evpose_sdk.samples import cut_samples

COUNTS = {
    "pointnet": (4_457_374, 8_654_750),
    "dgcnn": (4_504_414, 8_701_790),
    "point-transformer": (3_654_494, 4_704_606),
}


def parameter_count(model):
    return sum(parameter.numel() for parameter in model.parameters())


def as_batch(samples):
    return {name: torch.from_numpy(samples[name].copy()) for name in samples.dtype.names}


@pytest.mark.parametrize("name", COUNTS)
def test_parameter_counts_are_the_first_papers(name):
    assert (
        tuple(parameter_count(build_model(name, temporal=on)) for on in (False, True))
        == COUNTS[name]
    )


@pytest.mark.parametrize(("frames", "millions"), [(27, 14.80), (81, 19.67), (243, 29.58)])
def test_parameter_counts_are_near_the_second_papers(frames, millions):
    assert parameter_count(build_model("stunet", frames=frames)) == pytest.approx(
        millions * 1e6, rel=0.1
    )


@pytest.mark.parametrize("name", ["gridnet", *COUNTS])
def test_each_detector_overfits_a_small_batch(name, take):
    torch.manual_seed(0)
    model = build_model(name)
    if name != "gridnet":  # fewer points, for less time
        model.spec = type(model.spec)(
            points=128 * (1 + bool(model.spec.farthest)), farthest=model.spec.farthest and 64
        )
    samples = cut_samples(take[0], model.spec, np.random.default_rng(0))[10::10][:5]
    batch, optimiser = as_batch(samples), torch.optim.Adam(model.parameters(), 4e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 80)
    before = np.nanmean(model.errors(samples))
    for _ in range(80):
        optimiser.zero_grad()
        model.loss(model(batch["input"]), batch).backward()
        optimiser.step()
        schedule.step()
    torch.optim.swa_utils.update_bn([batch["input"]], model)
    assert np.nanmean(model.errors(samples)) < min(before / 5, 6)


@pytest.mark.parametrize("name", COUNTS)
def test_empty_slices_give_finite_outputs_and_gradients(name, take):
    model, events = build_model(name), take[0].events[:2000].copy()
    events["t"] = 0
    recording = LabelledRecording(
        events, (346, 260), np.array([1, 2]), take[0].joints_px[:2], framed=True
    )
    samples = np.concatenate(
        [cut_samples(recording, model.spec, np.random.default_rng(seed)) for seed in (0, 1)]
    )
    samples["input"][1] = 0
    batch = as_batch(samples)
    outputs = model(batch["input"])
    model.loss(outputs, batch).backward()
    assert all(
        tensor.isfinite().all() for tensor in (*outputs, *(p.grad for p in model.parameters()))
    )


def test_slice_tokens_are_each_slices_maximum():
    features, times = (
        torch.randn(1, 6, 8, 1),
        torch.tensor([0.1, 0.8, 0.2, 0.3, 0.9, 0.25, 0, 0.99]),
    )
    expected = [
        features[0, :, own, 0].amax(1) if own else torch.zeros(6)
        for own in ([0, 2, 6], [3, 5], [], [1, 4, 7])
    ]
    torch.testing.assert_close(
        SliceTokens(4)(features, times.view(1, 1, 8, 1))[0, ..., 0], torch.stack(expected, 1)
    )


@pytest.mark.parametrize("training", [True, False])
def test_factorised_edge_conv_is_the_plain_one(training):
    torch.manual_seed(0)
    layer, points = EdgeConv(5, 16, 0.2).train(training), torch.randn(50, 5)
    for values in (layer.norm.weight, layer.norm.bias, layer.norm.running_mean):
        values.data.normal_()
    neighbours = points[torch.cdist(points, points).topk(20, largest=False).indices]
    centres = points[:, None].expand_as(neighbours)
    edges = layer.weight(torch.cat([neighbours - centres, centres], -1)).permute(2, 0, 1)[None]
    expected = layer.activation(layer.norm(edges)).amax(3, keepdim=True)
    torch.testing.assert_close(layer(points.T[None, ..., None]), expected, atol=1e-4, rtol=1e-4)


def test_a_checkpoint_keeps_options_and_weights(tmp_path):
    model = build_model("pointnet", temporal=False, edges=False)
    save_checkpoint(model, tmp_path / "model.ckpt")
    loaded = load_checkpoint(tmp_path / "model.ckpt")
    assert loaded.spec.edge_gain == 0 and loaded.etsc is None
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


class Trap:
    def __reduce__(self):
        return print, ("ran",)


@pytest.mark.parametrize(
    ("stored", "message"), [(Trap(), "not an evpose"), ({"evpose_checkpoint": 99}, "newer")]
)
def test_other_files_are_refused_without_running_their_code(tmp_path, capsys, stored, message):
    torch.save(stored, tmp_path / "model.ckpt")
    with pytest.raises(EvposeError, match=message):
        load_checkpoint(tmp_path / "model.ckpt")
    assert "ran" not in capsys.readouterr().out
