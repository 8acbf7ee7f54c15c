import subprocess
import sys

LIBRARY = """analysis attacks certificates cuda_graph data decisions estimator export fit losses models nn
optim runs transport"""
PROBE = f"""
import importlib, pkgutil, sys
for name in {LIBRARY.split()}:
    package = importlib.import_module(f"hkr.{{name}}")
    for module in pkgutil.walk_packages(getattr(package, "__path__", []), f"hkr.{{name}}."):
        importlib.import_module(module.name)
print(*sys.modules)
"""


def modules_after(code):
    return set(
        subprocess.run(
            [sys.executable, "-c", code], check=True, capture_output=True, text=True
        ).stdout.split()
    )


def test_the_library_does_not_import_the_pipeline():
    pipeline = {"pytorch_lightning", "hydra", "wandb", "hkr.training", "hkr.cli", "hkr.config", "hkr.reports"}
    assert not modules_after(PROBE) & pipeline


def test_help_answers_without_torch():
    loaded = modules_after(
        "import sys; from hkr.cli.main import main; main(['train', '--help']); print(*sys.modules)"
    )
    assert "margin:" in loaded and "torch.nn" not in loaded


def test_onnxruntimes_telemetry_is_off_before_an_export_loads_it(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    loaded = modules_after(
        "import os, sys; sys.modules['onnxruntime'] = None; import hkr.cli.export; "
        "print('telemetry_off=' + os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert loaded == {"telemetry_off=1"}
