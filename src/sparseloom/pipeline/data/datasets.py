"""Image sets by name. Public ones are downloaded once, checked, and kept in a cache."""

import csv
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from sparseloom.core.errors import InputError
from sparseloom.core.files import file_digest, replacing

REGISTRY = Path(__file__).with_name("datasets.csv")
HOST = "https://raw.githubusercontent.com"
_DNCNN = "cszn/DnCNN/e93b27812d3ff523a3a79d19e5e50d233d7a8d0a"
_CDLNET = "nikopj/CDLNet-OJSP/35f3536d37580422ccbd2ca7774ab3724d39c576"
_POLYU = "csjunxu/PolyU-Real-World-Noisy-Images-Dataset/3af0f2646b267a00446fe4b7113a15e67bc80b4e/CroppedImages"
_NOISE2FAST = "jason-lequyer/Noise2Fast/8b244699ee84eb057b77cbcedc9dc6f5a4a434b8"
ORIGINS = {
    "set12": f"{_DNCNN}/testsets/Set12",
    "bsd68": f"{_DNCNN}/testsets/BSD68",
    "train400": f"{_DNCNN}/TrainingCodes/DnCNN_TrainingCodes_v1.0/data/Train400",
    "cbsd68": f"{_CDLNET}/dataset/CBSD68",
    "cbsd432": f"{_CDLNET}/dataset/CBSD432",
    "acsc9": "benMen87/ApproximateConvolutionalSparseCoding/49d9b7dbc0b110f66b5f4fe03518a4b342a9fa0a/test_images",
    "heide22": "vccimaging/CCSC_code_ICCV2017/cb68a91bbe07d03291cc9b21d4d9f6798fdc7487/2D/Poisson_deconv/dataset_norm",
    "polyu/noisy": _POLYU,
    "polyu/averaged": _POLYU,
    "confocal/noisy": f"{_NOISE2FAST}/Confocal_gaussianpoisson",
    "confocal/averaged": f"{_NOISE2FAST}/Confocal",
}
PAIRED = ("polyu", "confocal")  # each stands for its two halves, as noisy and clean
SUBSETS = {"bsd5": ("bsd68", 5)}
CONTRAST_NORMALISED = ("heide22",)
# CC0 and public-domain photographs in scikit-image's wheel. Set12 has a scene like `camera`: never train on it.
SAMPLES = {
    "sample_train": ("astronaut.png", "brick.png", "chelsea.png", "coffee.png", "grass.png", "rocket.jpg"),
    "sample_test": ("camera.png", "gravel.png", "text.png"),
}
NAMES = (*SAMPLES, *ORIGINS, *SUBSETS)
ATTEMPTS = 6
LONGEST_WAIT = 300  # seconds; a server that asks for more is not waited for

_log = logging.getLogger(__name__)


class Listed(NamedTuple):
    name: str
    upstream: str
    sha256: str


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("SPARSELOOM_DATA") or user_cache_path("sparseloom"))


def _wait_after(response: Any, attempt: int) -> float | None:
    """Seconds until a refused request is worth repeating, if it is."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    if response is None or not (response.status_code == 429 or response.status_code >= 500):
        return None
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", ""))
    except InvalidHeader:
        return 2.0 ** (attempt - 1)


def _save(url: str, path: Path, sha256: str) -> None:
    """Not `pooch.retrieve`, whose temporary file only its owner can read."""
    import pooch

    with replacing(path) as partial:
        pooch.HTTPDownloader(timeout=20)(url, str(partial), None)
        if file_digest(partial) != sha256:
            raise InputError("its checksum is wrong")


def _download(dataset: str, file: Listed) -> None:
    url = f"{os.environ.get('SPARSELOOM_MIRROR', HOST)}/{ORIGINS[dataset]}/{file.upstream}"
    path = cache_folder() / dataset / file.name
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return _save(url, path, file.sha256)
        except (OSError, InputError) as error:
            response = getattr(error, "response", None)
            if response is not None:
                cause = f"HTTP {response.status_code}"
            else:
                cause = str(error) if isinstance(error, InputError) else error.strerror or type(error).__name__
            if (wait := _wait_after(response, attempt)) is None or wait > LONGEST_WAIT or attempt == ATTEMPTS:
                cause += f": try again in {wait:.0f} s" if wait else ""
                raise InputError(f"could not download {url} ({cause}). Offline, save it as {path}") from error
        _log.info("%s: %s, trying again in %.0f s", file.name, cause, wait)
        time.sleep(wait)


def fetch(name: str) -> dict[str, Path]:
    """The files of a named set."""
    if name in SAMPLES:
        package = find_spec("skimage")
        assert package and package.origin
        return {file: Path(package.origin).parent / "data" / file for file in SAMPLES[name]}
    dataset, count = SUBSETS.get(name, (name, None))
    with REGISTRY.open(newline="") as registry:
        listed = [Listed(*row[1:]) for row in csv.reader(registry) if row[0] == dataset][:count]
    paths = {file.name: cache_folder() / dataset / file.name for file in listed}
    lacking = [f for f in listed if not paths[f.name].is_file() or file_digest(paths[f.name]) != f.sha256]
    if lacking:
        _log.info("Downloading %d files of %s to %s", len(lacking), dataset, cache_folder() / dataset)
        _download(dataset, lacking[0])  # alone, so that being offline fails at once
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda file: _download(dataset, file), lacking[1:]))
    return paths
