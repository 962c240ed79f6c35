"""Checkpoints: NumPy `.npz` archives of named arrays and a JSON header. Never a pickle."""

import dataclasses
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from mars_jax._host import checks, files, reading
from mars_jax.agents._encoder import Encoder
from mars_jax.agents._reader import Reader
from mars_jax.agents._settings import Settings
from mars_jax.agents.modules import NETWORKS
from mars_jax.agents.network import Features

FORMAT = "mars-jax-ppo"
VERSION = 3
"""The newest. A file is written in the oldest version that has all the header keys that it uses."""
MAX_BYTES = 2**31
POLICY_FILE = "policy.npz"

# The header keys that each version added, and what a file without them means.
_ADDED: dict[int, dict[str, Any]] = {
    2: {"network": None, "seeds": 1, "levels": None},
    3: {"encoder": None, "optimizer": None, "anneal": True},
}


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A file's header (`env_id`, `overrides`, `settings`, `seed` and more) and its arrays."""

    path: Path
    header: dict[str, Any]
    settings: Settings
    arrays: dict[str, np.ndarray]

    def restore(self, template: Any) -> Any:
        """The arrays as a pytree like `template`, whose shapes and dtypes they must have."""

        def stored(place: jax.tree_util.KeyPath, expected: Any) -> np.ndarray:
            found = self.arrays.get(name := _name(place))
            if found is None or (found.shape, found.dtype) != (expected.shape, expected.dtype):
                has = "nothing" if found is None else f"{found.dtype}{list(found.shape)}"
                needs = f"{expected.dtype}{list(expected.shape)}"
                raise ValueError(
                    f"{self.path} does not match: {name} must be {needs}, but it has {has}"
                )
            if not np.isfinite(found).all():
                raise ValueError(f"{self.path} is unusable: {name} is not finite")
            return found

        return jax.tree.map_with_path(stored, template)


def save(path: Path, header: dict[str, Any], tree: Any) -> None:
    """Write a pytree of arrays and a JSON header, atomically."""
    arrays = {_name(place): leaf for place, leaf in jax.tree.leaves_with_path(tree)}
    header, version = dict(header), VERSION
    if "anneal" in header.get("settings", {}):  # Earlier versions know no such setting.
        header["settings"] = dict(header["settings"])
        header["anneal"] = header["settings"].pop("anneal")
    while version > 1 and all(
        header.get(k, usual) == usual for k, usual in _ADDED[version].items()
    ):
        header = {name: value for name, value in header.items() if name not in _ADDED[version]}
        version -= 1
    text = json.dumps({"format": FORMAT, "version": version, **header})
    with files.replacing(path) as scratch:
        np.savez(
            scratch, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays
        )


def load(path: files.StrPath) -> Checkpoint:
    """Read a checkpoint, or the policy in a run's folder. Its checksums show any damage."""
    path = Path(path).expanduser()
    path = path / POLICY_FILE if path.is_dir() else path
    content = reading.read_bytes(path, MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            checks.integer(
                "its size", sum(entry.file_size for entry in archive.infolist()), 0, MAX_BYTES
            )
            arrays = {
                name.removesuffix(".npy"): np.load(
                    io.BytesIO(archive.read(name)), allow_pickle=False
                )
                for name in archive.namelist()
            }
        header = json.loads(arrays.pop("header").tobytes())
        checks.choice("format", header["format"], [FORMAT])
        known = header["version"] == 1 or header.keys() & _ADDED.get(header["version"], {})
        header = _ADDED[2] | _ADDED[3] | header
        settings = Settings(**header["settings"], anneal=header["anneal"]) if known else None
        Encoder(**header["encoder"] or {"view": "raw"})
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        RuntimeError,
    ) as error:
        raise ValueError(f"{path} is damaged or is not a mars-jax checkpoint ({error})") from None
    if settings is None:
        raise ValueError(
            f"{path} has format version {checks.brief(header['version'])}, "
            f"but is not laid out as this mars-jax writes versions 1 to {VERSION}; upgrade it"
        )
    return Checkpoint(path, header, settings, arrays)


def load_policy(path: files.StrPath, network: Any = None) -> Any:
    """The policy in a checkpoint, or in the folder of a training run.

    Args:
        network: the module that it was trained with, if that is not one of ours.
    """
    found = load(path)
    if found.header["seeds"] > 1 and "metrics" in found.header:
        raise ValueError(
            f"{found.path} holds several seeds; load one of the policy files beside it"
        )
    encoder = found.header["encoder"] and Encoder(**found.header["encoder"])
    if (module := module_of(found.header["network"], network, found.path)) is None:
        reader = Reader(found.settings.network, encoder or Encoder(found.settings.view))
        inputs = found.arrays.get("weights.params.Dense_0.kernel", np.zeros(1)).shape[:1]
        features = Features(jnp.zeros(inputs or 1), jnp.ones(cast(Any, reader.read).actions, bool))
    else:
        shape, dtype, mask = found.header["observation"]
        reader = Reader(module, encoder or Encoder("raw", mask))
        rows = (1,) * (not encoder or not encoder.agents)
        features = jax.tree.map(
            lambda leaf: jnp.zeros(rows + leaf.shape, leaf.dtype),
            jax.eval_shape(reader.read, jax.ShapeDtypeStruct(shape, dtype)),
        )
    template = jax.eval_shape(reader.init, jax.random.key(0), features)
    weights = found.restore({"weights": template})["weights"]
    return reader.policy(weights, encoder.agents if encoder else 0)


def module_of(name: Any, given: Any, path: Path) -> Any:
    """The network that a header names. Nothing is imported on a file's word."""
    if name is None and given is not None:
        raise ValueError(f"{path} was trained with the default network, so it takes no other")
    if given is not None or name is None:
        return given
    if str(name) not in NETWORKS:
        raise ValueError(
            f"{path} was trained with the network {checks.brief(name)}, and no code is imported "
            "because a file names it; pass it with --network, or network="
        )
    return NETWORKS[name]()


def _name(place: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(place, simple=True, separator=".")
