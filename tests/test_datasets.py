import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from helpers import spelled, triples_of
from kgplugin import SourceError, UsageError
from kgplugin_connectors.datasets import DATASETS

SPLITS = {"train": b"a\tr\tb\nb\tr\tc\n", "valid": b"a\tr\tc\n", "test": b"c\tr\ta\n"}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves what it is given under an address. Its `asked` lists the requests."""

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            offer.asked.append(self.path)

    def offer(address, content):
        (path := tmp_path / "served" / address.removeprefix("https://")).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(content)

    offer.asked = []
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("KGPLUGIN_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("KGPLUGIN_DATA", raising=False)
        yield offer
        server.shutdown()


def offer_splits(mirror, name):
    dataset, packed = DATASETS[name], io.BytesIO()
    if not dataset.archive:
        for file, address in dataset.files.items():
            mirror(address, SPLITS[file.removesuffix(".txt")])
        return
    files = {f"Release/{split}.txt": content for split, content in SPLITS.items()} | {
        "../escape.txt": b"!"
    }
    if dataset.archive.endswith(".zip"):
        with zipfile.ZipFile(packed, "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
    else:
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, content in files.items():
                (member := tarfile.TarInfo(path)).size = len(content)
                archive.addfile(member, io.BytesIO(content))
    mirror(dataset.archive, packed.getvalue())


@pytest.mark.parametrize(
    "name", ["codex-s", "fb15k-237", "wn18rr", "grail/wn18rr_v1_ind", "ilpc2022-small_ind"]
)
def test_a_data_set_is_downloaded_once(ws, mirror, name, tmp_path):
    offer_splits(mirror, name)
    report = ws.sync(f"dataset:{name.upper()}")
    assert DATASETS[name].credit in report["notes"][-1]
    assert triples_of(ws.graph) == {("a", "r", "b"), ("b", "r", "c")}
    assert spelled(ws.graph, "test") == [("c", "r", "a")]
    mirror.asked.clear()
    assert ws.sync()["hash"] == report["hash"]
    assert not mirror.asked
    assert not list(tmp_path.rglob("escape.txt"))


def test_a_failed_download_leaves_no_half_in_the_cache(ws, mirror):
    mirror(DATASETS["umls"].files["train.txt"], SPLITS["train"])
    with pytest.raises(SourceError, match="status 404"):
        ws.sync("dataset:umls")
    mirror(DATASETS["wn18rr"].archive, b"no archive")
    with pytest.raises(SourceError, match="not the archive"):
        ws.sync("dataset:wn18rr")
    mirror(DATASETS["umls"].files["valid.txt"], b"Please log in")
    with pytest.raises(SourceError, match="does not hold triples"):
        ws.sync("dataset:umls")
    offer_splits(mirror, "umls")
    ws.sync("dataset:umls")
    assert len(spelled(ws.graph, "valid")) == 1


def test_a_single_file_and_a_wrong_name(ws, mirror):
    mirror(*DATASETS["schemaorg"].files.values(), b"<http://x/a> <http://x/r> <http://x/b> .\n")
    assert ws.sync("dataset:schemaorg")["triples"] == 1
    with pytest.raises(UsageError, match="Did you mean 'codex-s'"):
        ws.sync("dataset:codexs")
    with pytest.raises(SourceError, match="KGPLUGIN_DATA"):
        ws.sync("dataset:metaqa")


def test_the_data_folder_comes_first_and_has_every_set(data, mirror, ws, monkeypatch):
    monkeypatch.setenv("KGPLUGIN_DATA", str(data))
    assert ws.sync("dataset:umls")["triples"] == 5216
    assert not mirror.asked
    assert [
        name for name, dataset in DATASETS.items() if not (data / (dataset.local or name)).exists()
    ] == []
