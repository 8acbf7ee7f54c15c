import gzip
import hashlib
import http.server
import io
import pickle
import struct
import tarfile
import threading

import numpy as np
import pytest
from torchvision.datasets import CIFAR10, MNIST

import hkr.data
from hkr.data.sources.mnist import FILES
from hkr.errors import InputError

LABELS = np.arange(40, dtype=np.uint8) % 10
IMAGES = np.random.default_rng(0).integers(0, 256, (40, 28, 28), np.uint8)


def idx(array):
    return struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def md5(content):
    return hashlib.md5(content).hexdigest()


PACKED = {f"{name}.gz": gzip.compress(idx(IMAGES if "images" in name else LABELS)) for name in FILES}


@pytest.fixture
def server(monkeypatch):
    """A loopback server that stands in for torchvision's mirrors. `send` may spoil what it serves."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", len(server.files[self.path[1:]]))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(server.send(server.files[self.path[1:]]))

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.send, server.requests = dict(PACKED), bytes, 0
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(MNIST, "mirrors", [url])
        monkeypatch.setattr(MNIST, "resources", [(name, md5(content)) for name, content in PACKED.items()])
        monkeypatch.setattr(CIFAR10, "url", url + CIFAR10.filename)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("spoil", [lambda body: body[:-9], lambda body: body[::-1]], ids=["cut", "corrupt"])
def test_a_bad_download_is_not_taken_for_data(spoil, server, tmp_path):
    config = {"source": "mnist", "root": tmp_path}
    server.send = spoil
    with pytest.raises(InputError, match="put train-images-idx3-ubyte.gz.*MNIST/raw.*download failed"):
        hkr.data.load(config)
    assert not list(tmp_path.rglob("*ubyte*"))
    server.send = bytes
    np.testing.assert_allclose(hkr.data.load(config).test.inputs()[:, 0], IMAGES / 255, atol=1e-7)
    requests = server.requests
    assert hkr.data.load(config).test.labels.tolist() == LABELS.tolist() and server.requests == requests


def test_an_untrusted_config_downloads_nothing(server, tmp_path):
    with pytest.raises(InputError, match="missing"):
        hkr.data.load({"source": "mnist", "root": tmp_path, "download": True}, trusted=False)
    assert server.requests == 0


def test_repacked_and_unpacked_files_are_read_and_cut_ones_are_not(tmp_path, monkeypatch):
    monkeypatch.setenv("HKR_DATA", str(tmp_path))
    (raw := tmp_path / "FashionMNIST/raw").mkdir(parents=True)
    for name, content in PACKED.items():
        (raw / name).write_bytes(content)
    config = {"source": "fashion_mnist", "download": False}
    assert hkr.data.load(config).classes[1] == "Trouser"
    (raw / f"{FILES[0]}.gz").write_bytes(PACKED[f"{FILES[0]}.gz"][:-4])
    (raw / FILES[0]).write_bytes(idx(IMAGES)[:-1])
    with pytest.raises(InputError, match=f"put {FILES[0]}.gz in"):
        hkr.data.load(config)
    (raw / FILES[0]).write_bytes(idx(IMAGES))
    assert len(hkr.data.load(config).train) == 30


def test_cifar10_comes_from_the_server_or_from_an_archive_at_hand(server, tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 3072), np.uint8)
    batch = pickle.dumps({"data": pixels, "labels": LABELS.tolist(), "label_names": list("abcdefghij")})
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo(f"{CIFAR10.base_folder}/batch")
        member.size = len(batch)
        archive.addfile(member, io.BytesIO(batch))
    server.files[CIFAR10.filename] = packed.getvalue()
    monkeypatch.setattr(CIFAR10, "tgz_md5", md5(packed.getvalue()))
    monkeypatch.setattr(CIFAR10, "meta", {"filename": "batch", "key": "label_names", "md5": md5(batch)})
    for part in ("train_list", "test_list"):
        monkeypatch.setattr(CIFAR10, part, [["batch", md5(batch)]])
    data = hkr.data.load({"source": "cifar10", "root": tmp_path})
    np.testing.assert_allclose(data.test.inputs(), pixels.reshape(40, 3, 32, 32) / 255, atol=1e-7)
    (tmp_path / CIFAR10.base_folder / "batch").write_bytes(batch[:-5])
    requests = server.requests
    assert hkr.data.load({"source": "cifar10", "root": tmp_path, "download": False}).classes[0] == "a"
    assert server.requests == requests
