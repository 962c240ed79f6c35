"""Checkpoints: NumPy `.npz` archives of named arrays and a JSON header. Never a pickle."""

import dataclasses
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from mars_jax.agents.networks.actor_critic import ActorCritic, Features
from mars_jax.agents.networks.catalogue import GraphEncoder, encoder_named
from mars_jax.agents.networks.encoders import Encoder
from mars_jax.agents.networks.modules import NETWORKS
from mars_jax.agents.networks.reader import NetworkStep, Reader, is_nnx, zeros_like_layout
from mars_jax.agents.settings import GENERAL, Filled, Settings
from mars_jax.core.level import Level
from mars_jax.core.policy import Policy
from mars_jax.host import checks, files, pytree, reading
from mars_jax.migrations.checkpoints import upgrade_header

FORMAT = "mars-jax-ppo"
VERSION = 7
MAX_BYTES = 2**31
POLICY_FILE = "policy.npz"
STATE_FILE = "checkpoint.npz"

_DAMAGE = zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError, EOFError, RuntimeError


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A file's header, as the newest version has it, and its arrays."""

    path: Path
    header: dict[str, Any]
    settings: Filled
    encoder: Encoder
    arrays: dict[str, np.ndarray]

    def restore(self, template: Any) -> Any:
        """The arrays as a pytree like `template`, whose shapes and dtypes they must have."""

        def stored(place: jax.tree_util.KeyPath, like: Any) -> Any:
            found: Any = self.arrays.get(name := _name(place))
            expected = jax.eval_shape(_storable, like)
            if found is None or (found.shape, found.dtype) != (expected.shape, expected.dtype):
                has = "nothing" if found is None else f"{found.dtype}{list(found.shape)}"
                needs = f"{expected.dtype}{list(expected.shape)}"
                raise ValueError(
                    f"{self.path} does not match: {name} must be {needs}, but it has {has}"
                )
            if _is_key(like):
                kind = jax.random.key_impl(jnp.zeros_like(like))
                return jax.random.wrap_key_data(found, impl=kind)
            found = found.view(like.dtype)
            if name.startswith("weights") and not np.isfinite(found).all():
                raise ValueError(f"{self.path} is unusable: {name} is not finite")
            return found

        return jax.tree.map_with_path(stored, template)

    def maps(self) -> Level | None:
        """The user's maps that the run trained on, if it was given any."""
        if self.header["levels"] != "maps":
            return None
        try:
            bits, start, size = (self.arrays[f"maps.{name}"] for name in ("bits", "start", "size"))
            levels = Level.packed(bits, start, self.header["map_shape"][1], size)
        except KeyError as error:
            raise ValueError(f"{self.path} is damaged: it lacks {error}") from None
        added_later: dict[str, Any] = {
            name: self.arrays[f"maps.{name}"]
            for name in ("cell_metres", "cell_skew", "start_is_default")
            if f"maps.{name}" in self.arrays
        }
        return dataclasses.replace(levels, **added_later)

    def policy(self, network: Any = None) -> Policy:
        header = self.header
        if header["seeds"] > 1 and "metrics" in header:
            raise ValueError(
                f"{self.path} holds several seeds; load one of the policy files beside it"
            )
        module = module_of(header["network"], network, self.path, header["network_options"])
        if module is None:
            module = self.encoder.network(self.settings.hidden, self.settings.mask)
        layout = json.dumps(header["observation"])
        reader = Reader.of(module, self.encoder, layout, self.settings.history)
        return reader.policy(self.restore({"weights": self._weights_like(reader)})["weights"])

    def _weights_like(self, reader: Reader) -> Any:
        """The shapes that the network needs, or else those stored, if no input can be made up."""

        def for_default_network() -> Features:
            first_layer = self.arrays.get("weights.params.Dense_0.kernel", np.zeros(1))
            return Features(
                jnp.zeros(first_layer.shape[:1] or 1), jnp.ones(self.encoder.actions, bool)
            )

        def for_own_network() -> Features:
            features = self.encoder(zeros_like_layout(self.header["observation"]))
            is_batch = self.encoder.agents
            return features if is_batch else jax.tree.map(lambda leaf: leaf[None], features)

        if type(reader.module) is ActorCritic:
            return jax.eval_shape(lambda: reader.init(jax.random.key(0), for_default_network()))
        if self.header["observation"] is not None:
            return jax.eval_shape(lambda: reader.init(jax.random.key(0), for_own_network()))
        if is_nnx(reader.module):
            return reader.init(jax.random.key(0), None)
        return traverse_util.unflatten_dict(self.arrays, sep=".")["weights"]


def load(path: files.StrPath, network: Any = None) -> Policy:
    """The policy in a checkpoint, or in the folder of a training run.

    Args:
        network: the module that it was trained with, if that is not one of ours.
    """
    return read(path).policy(network)


def save(path: files.StrPath, policy: Policy) -> None:
    """Write a policy from `PPO.policy` or from `load` to an `.npz` file that `load` reads."""
    if not isinstance(policy, Policy) or not isinstance(policy.step, NetworkStep):
        raise ValueError(f"only a policy from PPO.policy can be saved, not {checks.brief(policy)}")
    no_run: dict = dict.fromkeys(["env_id", "levels", "maps", "teacher"])
    no_run |= {"overrides": {}, "seed": 0, "seeds": 1}
    header = describe(policy.step.reader, GENERAL) | no_run
    path = files.check_output(path, [".npz"])
    arrays = {"weights": policy.step.weights}
    # Refuse what could not be loaded, such as the weights of several seeds at once.
    own = None if header["network"] in (None, *NETWORKS) else policy.step.reader.module
    _parse(path, _archive(header, arrays)).policy(own)
    write(path, header, arrays)


def describe(reader: Reader, settings: Filled) -> dict[str, Any]:
    """What a header must say for `load` to build this network again."""
    if not isinstance(reader.read, Encoder):
        raise ValueError("a policy with your own `features` cannot be saved, since that is code")
    module = reader.module
    options = dict[str, Any]()
    name = next((name for name, kind in NETWORKS.items() if type(module) is kind), None)
    if type(module) is type(reader.read.network((), False)):
        settings = settings.replace(hidden=module.hidden, mask=module.mask)
    elif name:
        fields = (x.name for x in dataclasses.fields(module) if x.name not in ("parent", "name"))
        options = {field: getattr(module, field) for field in fields}
    else:
        name = f"{type(module).__module__}:{type(module).__qualname__}"
    if isinstance(reader.read, GraphEncoder):
        settings = settings.replace(residual=reader.read.residual)
    return {
        "settings": dataclasses.asdict(settings.replace(history=reader.history)),
        "network": name,
        "network_options": options,
        "encoder": reader.read.stored(),
        "observation": json.loads(reader.observation),
    }


def write(path: Path, header: dict[str, Any], tree: Any) -> None:
    """Write a pytree of arrays and a JSON header, atomically."""
    content = _archive(header, tree)
    with files.replacing(path) as scratch:
        scratch.write_bytes(content)


def read(path: files.StrPath) -> Checkpoint:
    """Read a checkpoint, or the policy in a run's folder. Its checksums show any damage."""
    path = Path(path).expanduser()
    path = path / POLICY_FILE if path.is_dir() else path
    return _parse(path, reading.read_bytes(path, MAX_BYTES))


def module_of(name: Any, given: Any, path: Path, options: Any = ()) -> Any:
    """The network that a header names, or None for the default. No file can cause an import."""
    if name is None and given is not None:
        raise ValueError(f"{path} was trained with the default network, so it takes no other")
    if given is not None or name is None:
        return given
    if str(name) not in NETWORKS:
        raise ValueError(
            f"{path} was trained with the network {checks.brief(name)}, and no code is imported "
            f"because a file names it; pass it with {checks.argument('network')}"
        )
    return NETWORKS[name](**_with_tuples(dict(options)))


def _archive(header: dict[str, Any], tree: Any) -> bytes:
    arrays = {_name(place): _storable(leaf) for place, leaf in jax.tree.leaves_with_path(tree)}
    text = json.dumps({**header, "format": FORMAT, "version": VERSION}).encode()
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, header=np.frombuffer(text, "u1"), **arrays)
    return content.getvalue()


def _parse(path: Path, content: bytes) -> Checkpoint:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            checks.integer("its size", sum(x.file_size for x in archive.infolist()), 0, MAX_BYTES)
            members = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
        arrays = {name: np.load(io.BytesIO(x), allow_pickle=False) for name, x in members.items()}
        header = json.loads(arrays.pop("header").tobytes())
        checks.choice("format", header["format"], [FORMAT])
        if header["version"] in range(1, VERSION + 1):
            header = upgrade_header(header)
            settings = Settings(**header["settings"]).filled()
            return Checkpoint(path, header, settings, _encoder_of(header["encoder"]), arrays)
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged or is not a mars-jax checkpoint ({error})") from None
    raise ValueError(
        f"{path} has format version {checks.brief(header['version'])}, "
        f"but this mars-jax reads versions 1 to {VERSION}; upgrade it"
    )


def _encoder_of(stored: dict[str, Any]) -> Encoder:
    fields = _with_tuples(stored)
    return encoder_named(fields.pop("name"))(**fields)


def _storable(array: Any) -> Any:
    """Make an array storable.

    Keys, and types that NumPy lacks such as bfloat16, become their bits.
    """
    if _is_key(array):
        return jax.random.key_data(array)
    is_numpys = np.issubdtype(array.dtype, np.number) or array.dtype == bool
    return array if is_numpys else array.view(f"uint{8 * array.dtype.itemsize}")


def _is_key(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: pytree.as_tuples(value) for name, value in fields.items()}


def _name(place: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(place, simple=True, separator=".")
