"""Finding backends by name, including those of other packages."""

import sys

import pytest

import pulsatrix as px
from pulsatrix.backends import BackendUnavailableError, backend_names, registry

PLUGIN = """
from pulsatrix.backends import NumpyBackend

class Counting(NumpyBackend):
    name, products = "counting", 0

    def matmul(self, a, b, bias=None):
        self.products += 1
        return super().matmul(a, b, bias)
"""
ENTRY_POINTS = """
[pulsatrix.backends]
counting = counting_plugin:Counting
broken = no_such_module:Backend
impostor = builtins:dict
numpy = counting_plugin:Counting
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    (tmp_path / "counting_plugin.py").write_text(PLUGIN)
    info = tmp_path / "counting_plugin-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: counting-plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_instances", {})
    monkeypatch.setattr(registry, "_default", registry._default)
    yield
    sys.modules.pop("counting_plugin", None)


def test_a_plugin_is_listed_without_being_imported(plugins):
    assert "counting" in backend_names()
    assert "counting_plugin" not in sys.modules


def test_a_plugin_can_be_the_default_and_explain_a_model(plugins):
    px.set_backend("counting")
    attribution = px.explain(px.nn.LinearModule(3, 2), [[1.0, 2.0, 3.0]])
    assert attribution.values.backend is px.get_backend("counting")
    assert px.get_backend("counting").products >= 2


def test_a_plugin_cannot_replace_a_built_in_backend(plugins):
    assert px.get_backend("numpy").name == "numpy"
    assert backend_names().count("numpy") == 1


def test_faulty_plugins_are_named(plugins):
    with pytest.raises(BackendUnavailableError, match=r"broken.*no_such_module"):
        px.get_backend("broken")
    with pytest.raises(TypeError, match=r"impostor.*not a DeviceBackend"):
        px.get_backend("impostor")


def test_an_unknown_name_lists_the_choices_and_leaves_the_default():
    before = px.get_backend()
    with pytest.raises(ValueError, match="'tpu'; choose from native, numpy"):
        px.set_backend("tpu")
    assert px.get_backend() is before


def test_a_backend_is_a_name_or_an_instance():
    instance = px.backends.NumpyBackend()
    assert px.get_backend(instance) is instance
    with pytest.raises(TypeError, match="a name or a DeviceBackend"):
        px.get_backend(3)
