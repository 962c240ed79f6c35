"""PPO as pure functions: rollout, advantages and updates compile to one program."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from mars_jax import wrappers
from mars_jax.agents.learner import optimizers
from mars_jax.agents.learner.model import Model, of_policy
from mars_jax.agents.learner.objective import Metrics
from mars_jax.agents.learner.presets import default_settings
from mars_jax.agents.learner.rollouts import Actor, ByFeatures, Carry
from mars_jax.agents.learner.updates import ExtraLoss, Learned, Learner
from mars_jax.agents.networks.actor_critic import Advised, Features
from mars_jax.agents.networks.catalogue import encoder_named
from mars_jax.agents.networks.encoders import Request
from mars_jax.agents.networks.reader import Reader, layout_of
from mars_jax.agents.settings import FLOATS, Filled, Settings
from mars_jax.core.params import check_params
from mars_jax.core.policy import Policy, Reads, bind
from mars_jax.evaluation.playing.wrapped import Stepper, WithHistory, stepper_of, with_history
from mars_jax.host import checks, pytree
from mars_jax.kernels import prng


class TrainState(NamedTuple):
    """The state from which a run goes on. `key` is uint32[2] key data, so that it can be stored."""

    weights: Any
    optimizer: Any
    key: jax.Array
    update: jax.Array
    episodes: Carry


def weights_of_policy(state: TrainState) -> Any:
    return of_policy(optimizers.weights_to_play(state.weights, state.optimizer))


class _Programs(NamedTuple):
    init: Callable
    run: Callable
    train: Callable


@dataclasses.dataclass(eq=False)
class PPO:
    """A trainer for any env of ours, wrapped or not.

    Attributes:
        settings: those that are None are the env's defaults.
        params: in place of the env's `default_params`.
        network: a flax module in one of the forms of `agents.modules`, in place of the default.
        optimizer: in place of Adam: a function of the learning rate, such as `optax.adamw`, or a
            transformation with a rate of its own. Gradients are still clipped before it, and
            `settings.anneal` scales its updates.
        teacher: a policy, such as `agents.utility`, whose moves the network imitates at first.
            The waypoint games have one by default, while they learn from `path_reward`.
        score_levels: add float32[levels] metrics for `params.levels`: `level_steps`,
            `level_episodes`, `level_success`, `level_return`, `level_value_error` (the mean size
            of the advantage) and `level_regret` (the mean of its positive part).
        features: (observation) -> `Features`, or a subclass with more, for the default network.
        extra_loss: (logits, features, the share of the run that is left) -> a scalar to add.
        axis: under `shard_map`, the mesh axis along which `TrainState.episodes` is split.
    """

    env: Any
    settings: Filled = dataclasses.field(default_factory=Settings)
    _: dataclasses.KW_ONLY
    params: Any = None
    network: Any = None
    optimizer: Any = None
    teacher: Any = None
    score_levels: bool = False
    features: Callable[[Any], Features] | None = None
    extra_loss: ExtraLoss | None = None
    axis: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.settings, Settings):
            raise ValueError("the second argument is the Settings; pass any params as params=")
        stepper_of(self.env)
        own_network = self.network is not None or self.features is not None
        usual = default_settings(self.env.game, own_network)
        self.params = check_params(self.env.default_params if self.params is None else self.params)
        if not (wrappers.keeps_reward(self.env) and self.env.game.has_usual_reward(self.params)):
            usual = usual.replace(learn_from="reward")
        self.settings = self.settings.filled(usual)
        optimizers.check(self.optimizer)
        rate = self.settings.learning_rate
        if pytree.is_traced(rate) or rate != usual.learning_rate:
            optimizers.refuse_rate(self.optimizer)
        if self._bound_teacher() is None and self.settings.imitation not in (0, usual.imitation):
            checks.refuse_unused("imitation", "there is no teacher")
        if self.settings.residual and not isinstance(self.reader.module, Advised):
            checks.refuse_unused("residual", "it is for the default network of the waypoint games")
        if self.score_levels and self.params.levels is None:
            raise ValueError("score_levels needs levels to score; set params.levels")
        self.env.game.check_life(self.settings.updates * self.settings.rollout_steps)

    def __getstate__(self) -> dict[str, Any]:
        return pytree.fields_of(self)

    def policy(self, state: TrainState) -> Policy:
        """What `evaluate` and `agents.save` take. It is a pytree."""
        return self.reader.policy(weights_of_policy(state))

    def train(self, key: jax.Array, **settings: Any) -> tuple[TrainState, Metrics]:
        """Make a whole run, and return its last state and the metrics of each update.

        `vmap` it over keys for several seeds, or over any float setting given as a keyword.
        """
        swept, fixed = self._split(settings)
        return self._compiled.train(key, swept, fixed)

    def init(self, key: jax.Array, weights: Any = None) -> TrainState:
        """The first state, with random weights unless they are given."""
        return self._compiled.init(key, weights)

    def run(self, state: TrainState, updates: int, **settings: Any) -> tuple[TrainState, Metrics]:
        """Make so many more updates, and return the last state and their metrics.

        It sweeps as `train` does.
        """
        self.env.game.check_life(updates * self.settings.rollout_steps)
        swept, fixed = self._split(settings)
        return self._compiled.run(state, updates, swept, fixed)

    @functools.cached_property
    def stepper(self) -> Stepper:
        return with_history(stepper_of(self.env), self.env.game, self.settings.history)

    @functools.cached_property
    def reader(self) -> Reader:
        state = jax.eval_shape(lambda: self.stepper.reset(jax.random.key(0), self.params))
        request = Request(
            observation=jax.eval_shape(self.stepper.observe, state),
            view=self.settings.view if self.network is None else "raw",
            mask=self.settings.mask,
            history=isinstance(self.stepper, WithHistory),
            residual=self.settings.residual,
        )
        encoder = encoder_named(self.env.game.encoder).of(self.env.game, request)
        module = self.network or encoder.network(self.settings.hidden, self.settings.mask)
        layout = layout_of(request.observation)
        return Reader.of(module, self.features or encoder, layout, request.history)

    @property
    def actor(self) -> Actor:
        return Actor(
            game=self.env.game,
            stepper=self.stepper,
            params=self.params,
            model=Model(self.reader),
            teacher=self._quickest_teacher(),
            settings=self.settings,
            score_levels=self.score_levels,
            axis=self.axis,
        )

    @property
    def learner(self) -> Learner:
        settings = self.settings
        optimizer = optimizers.Optimizer(
            self.optimizer, settings.learning_rate, settings.max_grad_norm
        )
        return Learner(Model(self.reader), settings, optimizer, self.extra_loss, self.axis)

    def _bound_teacher(self) -> Policy | None:
        teacher = self.teacher
        if teacher is None and self.settings.imitation:
            teacher = encoder_named(self.env.game.encoder).teacher(self.settings.learn_from)
        if teacher is None:
            return None
        teacher = bind(teacher, self.env.game)
        if not isinstance(teacher, Policy) or teacher.reads is Reads.HISTORY:
            raise ValueError("a teacher must be compiled, and read the observation or the state")
        return teacher

    def _quickest_teacher(self) -> Policy | ByFeatures | None:
        teacher = self._bound_teacher()
        are_ours = self.teacher is None and self.features is None
        if teacher is not None and are_ours and isinstance(self.reader.module, Advised):
            return self.reader.module.teacher
        return teacher

    def _init(self, key: jax.Array, weights: Any) -> TrainState:
        key, weights_key, reset_key = jax.random.split(prng.of_default_kind(key), 3)
        episodes = self.actor.begin(reset_key)
        model = Model(self.reader)
        weights = model.init(weights_key, self.actor.inputs(episodes.states), weights)
        optimizer = self.learner.optimizer.init(model.trainable(weights))
        return TrainState(weights, optimizer, jax.random.key_data(key), jnp.int32(0), episodes)

    def _update(self, state: TrainState) -> tuple[TrainState, Metrics]:
        key = jax.random.fold_in(state.key, state.update)
        if self.axis:
            key = jax.random.fold_in(key, lax.axis_index(self.axis))
        rollout_key, shuffle_key = jax.random.split(key)
        imitates = self.learner.imitation_weight(state.update) > 0
        episodes, batch, metrics = self.actor.collect(
            rollout_key, state.weights, state.episodes, imitates
        )
        before = Learned(state.weights, state.optimizer)
        after, losses = self.learner.learn(shuffle_key, before, batch, state.update)
        state = TrainState(after.weights, after.optimizer, state.key, state.update + 1, episodes)
        return state, metrics | losses

    def _split(self, settings: dict[str, Any]) -> tuple[dict[str, Any], tuple]:
        """Split settings into the floats, which are traced, and the rest, which are compiled in."""
        given = Settings().replace(**settings).given
        if "learning_rate" in given:
            optimizers.refuse_rate(self.optimizer)
        swept = {name: value for name, value in given.items() if name in FLOATS}
        fixed = tuple((name, value) for name, value in given.items() if name not in FLOATS)
        return swept, fixed

    @functools.cached_property
    def _compiled(self) -> _Programs:
        """Compile the programs once, so that a second plain call compiles nothing."""

        def changed(swept: dict[str, Any], fixed: tuple) -> PPO:
            return dataclasses.replace(self, settings=self.settings.replace(**swept, **dict(fixed)))

        def train(key: jax.Array, swept: dict[str, Any], fixed: tuple) -> tuple:
            ppo = changed(swept, fixed)
            return ppo.run(ppo.init(key), ppo.settings.updates)

        def run(state: TrainState, updates: int, swept: dict[str, Any], fixed: tuple) -> tuple:
            if swept or fixed:
                return changed(swept, fixed).run(state, updates)
            return lax.scan(lambda state, _: self._update(state), state, length=updates)

        return _Programs(
            init=jax.jit(self._init),
            run=jax.jit(run, static_argnums=(1, 3)),
            train=jax.jit(train, static_argnums=2),
        )
