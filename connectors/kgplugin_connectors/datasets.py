"""Public data sets by name: from KGPLUGIN_DATA, or else downloaded once into a cache."""

import os
import re
import shutil
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from kgplugin_connectors.errors import SourceError, UsageError, suggestion
from kgplugin_connectors.files import replacing, user_path

PREFIX, MIRROR = "dataset:", "KGPLUGIN_MIRROR"
_GITHUB = "https://raw.githubusercontent.com"
_MOST_BYTES = 256 << 20
_SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Dataset:
    credit: str
    files: dict[str, str]  # each one's address, or else its name in the archive
    archive: str | None = None
    local: str | None = None  # its file in KGPLUGIN_DATA, if it is one file


def _splits(credit: str, folder: str, archive: str | None = None) -> Dataset:
    return Dataset(credit, {f"{split}.txt": f"{folder}{split}.txt" for split in _SPLITS}, archive)


def _file(credit: str, path: str, local: str) -> Dataset:
    name = PurePosixPath(path).name
    return Dataset(credit, {name: f"{_GITHUB}/{path}"}, local=local)


_CONVE, _ILPC = (
    f"{_GITHUB}/TimDettmers/ConvE/f3c0eb2",
    f"{_GITHUB}/pykeen/ilpc2022/3d0166d/data/small",
)
_INFERENCE = {"train": "inference", "valid": "inference_validation", "test": "inference_test"}
_SMALL = {
    "umls": "McCray, 2003; Kok and Domingos, 2007",
    "kinships": "Denham, 1973; Kemp et al., 2006",
    "nations": "Rummel; Kemp et al., 2006",
}
DATASETS = {
    "fb15k-237": _splits(
        "Toutanova and Chen, 2015",
        "",
        "https://download.microsoft.com/download/8/7/0/8700516A-AB3D-4850-B4BB-805C515AECE1/FB15K-237.2.zip",
    ),
    "wn18rr": _splits("Dettmers et al., 2018; WordNet, Princeton", "", f"{_CONVE}/WN18RR.tar.gz"),
    **{
        name: _splits(
            "Safavi and Koutra, 2020", f"{_GITHUB}/tsafavi/codex/3132e42/data/triples/{name}/"
        )
        for name in ("codex-s", "codex-m")
    },
    **{
        name: _splits(credit, f"{_GITHUB}/pykeen/pykeen/05c7bbb/src/pykeen/datasets/{name}/")
        for name, credit in _SMALL.items()
    },
    **{
        f"countries-s{n}": _splits(
            "Bouchard et al., 2015; Nickel et al., 2016", f"{_CONVE}/countries/countries_S{n}/"
        )
        for n in (1, 2, 3)
    },
    "ilpc2022-small": Dataset(
        "Galkin, Berrendorf and Hoyt, 2022", {"train.txt": f"{_ILPC}/train.txt"}
    ),
    "ilpc2022-small_ind": Dataset(
        "Galkin, Berrendorf and Hoyt, 2022",
        {f"{split}.txt": f"{_ILPC}/{name}.txt" for split, name in _INFERENCE.items()},
    ),
    **{
        f"grail/{folder.lower()}": _splits(
            "Teru, Denis and Hamilton, 2020", f"{_GITHUB}/kkteru/grail/2a3dffa/data/{folder}/"
        )
        for family in ("fb237", "WN18RR", "nell")
        for folder in (f"{family}_v{n}{end}" for n in (1, 2, 3, 4) for end in ("", "_ind"))
    },
    "schemaorg": _file(
        "Schema.org, CC BY-SA 3.0",
        "schemaorg/schemaorg/cc71c8e/data/releases/30.0/schemaorg-current-https.nt",
        "rdf/schemaorg-30.0.nt.gz",
    ),
    "music": _file(
        "Stardog, from DBpedia, CC BY-SA 3.0",
        "stardog-union/stardog-tutorials/e61e9c9/music/music.ttl.gz",
        "rdf/music.ttl.gz",
    ),
    "geologic-timescale": _file(
        "Simon Cox, CSIRO; International Commission on Stratigraphy, CC BY 4.0",
        "CGI-IUGS/timescale-data/e7f6280/rdf/isc2020.ttl",
        "rdf/geologic-timescale-2020.ttl.gz",
    ),
    "obo-relations": _file(
        "OBO Relation Ontology contributors, CC0",
        "oborel/obo-relations/2b8fb44/ro.owl",
        "rdf/obo-relations.owl.gz",
    ),
    "physh": _file(
        "American Physical Society, CC0", "physh-org/PhySH/1f46b8a/physh.nt.gz", "rdf/physh.nt.gz"
    ),
    "rico": _file(
        "International Council on Archives, CC BY 4.0",
        "zazuko/rdf-vocabularies/3fe7612/ontologies/rico/rico.nq",
        "rdf/rico.nq.gz",
    ),
}
# Their makers publish these in no form that `sync` reads, so they come from KGPLUGIN_DATA alone.
_Q2B = "Ren, Hu and Leskovec, 2020"
DATASETS |= {"fb15k-237-q2b": Dataset(_Q2B, {}), "nell995-q2b": Dataset(_Q2B, {})}
DATASETS |= {"metaqa": Dataset("Zhang et al., 2018, CC BY 3.0", {}, local="metaqa/kb.tsv.gz")}


def dataset_name(location: str) -> str:
    if (name := location.removeprefix(PREFIX).strip().lower()) not in DATASETS:
        names = ", ".join(
            dict.fromkeys("grail/fb237_v1 and its like" if "/" in n else n for n in DATASETS)
        )
        raise UsageError(
            f"There is no data set {name!r}. {suggestion(name, DATASETS, f'There are {names}.')}"
        )
    return name


def dataset_path(name: str, on_bytes: Callable[[int], None]) -> Path:
    """Its folder, or its one file."""
    dataset, data = DATASETS[name], os.environ.get("KGPLUGIN_DATA")
    if data and (local := user_path(data) / (dataset.local or name)).exists():
        return local
    if not dataset.files:
        raise SourceError(
            f"{name} has no download that kgplugin can read. Convert it to tab-separated triples, "
            f"as {dataset.local or name} in the folder that KGPLUGIN_DATA names."
        )
    cache = user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "kgplugin/datasets" / name
    if not cache.is_dir():
        from filelock import FileLock

        cache.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache.parent / ".lock"):
            if not cache.is_dir():
                with replacing(cache) as scratch:
                    scratch.mkdir()
                    _fetch(dataset, scratch, on_bytes)
    return cache / next(iter(dataset.files)) if dataset.local else cache


def _fetch(dataset: Dataset, folder: Path, on_bytes: Callable[[int], None]) -> None:
    if not dataset.archive:
        for name, address in dataset.files.items():
            _download(address, folder / name, on_bytes)
        return
    _download(dataset.archive, archive := folder / "archive", on_bytes)
    try:
        if dataset.archive.endswith(".zip"):
            with zipfile.ZipFile(archive) as zipped:
                sizes = {member.filename: member.file_size for member in zipped.infolist()}
                _unpack(dataset, sizes, zipped.open, folder)
        else:
            with tarfile.open(archive) as tar:
                sizes = {member.name: member.size for member in tar if member.isfile()}
                _unpack(dataset, sizes, tar.extractfile, folder)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, KeyError) as error:
        raise SourceError(
            f"{dataset.archive} is not the archive that was expected ({error}). Try again, or "
            "download the data set yourself and sync its folder."
        ) from error
    archive.unlink()


def _unpack(
    dataset: Dataset, sizes: dict[str, int], opened: Callable[[str], IO[bytes] | None], folder: Path
) -> None:
    """Only the files that are wanted, under our own names."""
    members = {PurePosixPath(path).name: path for path, n in sizes.items() if n <= _MOST_BYTES}
    for name, member in dataset.files.items():
        stream = opened(members[member])
        assert stream
        with stream, (folder / name).open("wb") as file:
            shutil.copyfileobj(stream, file)


def _download(address: str, path: Path, on_bytes: Callable[[int], None]) -> None:
    import httpx

    if mirror := os.environ.get(MIRROR):
        address = f"{mirror.rstrip('/')}/{address.removeprefix('https://')}"
    try:
        shown = httpx.URL(address).copy_with(userinfo=b"")
    except httpx.InvalidURL as error:
        raise UsageError(f"{MIRROR} is no address. Write it as https://HOST/PATH.") from error
    try:
        with (
            httpx.stream("GET", address, follow_redirects=True, timeout=60) as reply,
            path.open("wb") as file,
        ):
            if reply.status_code != 200 or "html" in reply.headers.get("content-type", ""):
                raise httpx.HTTPError(
                    f"status {reply.status_code}, {reply.headers.get('content-type')}"
                )
            for block in reply.iter_bytes():
                on_bytes(file.write(block))
                if file.tell() > _MOST_BYTES:
                    raise httpx.HTTPError(f"it is over {_MOST_BYTES >> 20} MiB")
        if path.suffix == ".txt" and not re.match(rb"[^\t\n]+\t[^\t\n]+\t", path.read_bytes()):
            raise httpx.HTTPError("it does not hold triples")
    except httpx.HTTPError as error:
        raise SourceError(
            f"Cannot download {shown}: {error}. Check the connection, set {MIRROR}, or download "
            "the data set yourself and sync its folder."
        ) from error
