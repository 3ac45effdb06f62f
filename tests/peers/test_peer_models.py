"""Published models against PyTorch and Zennit, and their architectures and preprocessing against timm."""

import numpy as np
import pytest
from PIL import Image

import pulsatrix as px

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module", params=["resnet18", "resnet50", "vgg16"])
def published(request):
    from benchmarks.photos import REPOS

    return request.param, px.models.from_pretrained(REPOS[request.param])


@pytest.mark.hub
@pytest.mark.parametrize("preset", ["epsilon_plus", "epsilon_plus_flat", "epsilon_alpha2_beta1", "epsilon_gamma_box"])
def test_published_models_match_pytorch_and_zennit(published, preset):
    from benchmarks.peers.vision import zennit_lrp

    name, model = published
    peer = {key: value.detach().numpy() for key, value in zennit_lrp(name, preset)().items()}
    bounds = (model.preprocessing.low, model.preprocessing.high) if preset.endswith("box") else ()
    ours = px.explain(model, peer["input"], method=getattr(px.LRP, preset)(*bounds))
    logits = np.abs(ours.output.numpy() - peer["logits"]).max()
    heatmap = np.linalg.norm(ours.values.numpy() - peer["relevance"]) / np.linalg.norm(peer["relevance"])
    unexplained = abs(ours.ledger.unexplained / ours.ledger.seed)
    print(f"{name} {preset}: logits {logits:.1e}, heatmap {heatmap:.1e}, unexplained {unexplained:.1e}")
    assert logits < 1e-4
    assert heatmap < 1e-3
    assert unexplained < 1e-4


@pytest.mark.parametrize(
    ("architecture", "arguments"),
    [
        ("resnet34", {"channels": (64, 8, 8, 16)}),
        ("resnet101", {"channels": (4, 4, 8, 8), "layers": (2, 1, 2, 1)}),
        ("vgg11_bn", {"mlp_ratio": 1 / 256}),
    ],
)
def test_what_timm_saves_loads_with_the_same_names_and_logits(tmp_path, architecture, arguments):
    import timm
    import torch
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    peer, x = timm.create_model(architecture, num_classes=5, **arguments).eval(), torch.randn(2, 3, 64, 96)
    for values in peer.state_dict().values():
        if values.ndim == 1:
            values.uniform_(0.2, 0.6)  # timm starts each block's last norm at zero, which would hide the block
    save_for_hf(peer, tmp_path, model_args=arguments, safe_serialization=True)
    model, expected = px.models.from_pretrained(tmp_path), peer(x).detach().numpy()
    np.testing.assert_allclose(model(x.numpy()).numpy(), expected, atol=1e-5 * np.abs(expected).max())
    relus = {name for name, module in model.named_modules() if isinstance(module, px.nn.ReluModule)}
    assert relus == {name for name, module in peer.named_modules() if isinstance(module, torch.nn.ReLU)}


@pytest.mark.parametrize("shape", [(300, 451), (601, 512), (235, 235), (17, 40)])
@pytest.mark.parametrize(
    "settings",
    [
        {"crop_pct": 0.95},
        {"interpolation": "bilinear", "mean": (0.5, 0.4, 0.3), "std": (0.5, 0.6, 0.7)},
        {"crop_mode": "squash", "interpolation": "lanczos", "input_size": (3, 64, 96)},
        {"crop_pct": 1.0, "interpolation": "nearest", "input_size": (3, 96, 65)},
    ],
)
def test_preprocessing_is_timms(shape, settings):
    from timm.data import create_transform, resolve_data_config

    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    expected = create_transform(**resolve_data_config(pretrained_cfg=settings))(image).numpy()
    np.testing.assert_allclose(px.models.Preprocessing(**settings)(image)[0], expected, atol=1e-6)
