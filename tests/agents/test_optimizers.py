"""Each optimizer of optax and its contrib trains, resumes and saves, or is refused by name."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, SMALL
from optax import contrib

import mars_jax
from mars_jax import agents
from mars_jax.agents.learner import optimizers
from mars_jax.agents.learner.recipe import Recipe
from mars_jax.agents.learner.runs import Run
from mars_jax.agents.networks import checkpoints

pytestmark = pytest.mark.slow

TINY = agents.Settings(total_steps=48, num_envs=2, rollout_steps=8, minibatches=1, hidden=8)
ADAM = optax.adam(0.01)
COMPOSED = {
    "noisy_sgd": functools.partial(optax.noisy_sgd, key=0),
    "bfloat16": functools.partial(optax.adam, mu_dtype=jnp.bfloat16),
    "MultiSteps": optax.MultiSteps(ADAM, 2),
    "MultiSteps of a rate": lambda rate: optax.MultiSteps(optax.adam(rate), 2),
    "apply_if_finite": optax.apply_if_finite(ADAM, 3),
    "inject_hyperparams": optax.inject_hyperparams(optax.adam)(0.01),
    "mechanize": contrib.mechanize(ADAM),
    "reduce_on_plateau": optax.chain(ADAM, contrib.reduce_on_plateau()),
    "schedule_free": contrib.schedule_free(optax.sgd(0.1), 0.1),
    "split_real_and_imaginary": contrib.split_real_and_imaginary(ADAM),
    "polyak_sgd": optax.polyak_sgd(),
}
REFUSED = {
    "lookahead": optax.lookahead(ADAM, 2, 0.5),
    "sam": contrib.sam(ADAM, optax.sgd(0.01)),
    "dpsgd": contrib.dpsgd,
}
USABLE = {k: v for k, v in optimizers.by_name().items() if k not in REFUSED} | COMPOSED


def start(folder, optimizer, **recipe):
    return Run.start(
        folder, Recipe(SMALL, {}, TINY, optimizer="a.py:b", **recipe), None, None, optimizer
    )


def finish(run):
    while run.reports_left:
        run.advance()
    return run


def saved_weights(folder):
    return agents.load(folder / "policy.npz").step.weights


@pytest.mark.in_ci(
    "noisy_sgd", "[momo]", "lbfgs", "bfloat16", "[MultiSteps]", "schedule_free_adamw"
)
@pytest.mark.filterwarnings("ignore:`optimistic_adam` is deprecated")  # By optax, but it trains.
@pytest.mark.parametrize("name", USABLE)
def test_it_trains_resumes_bit_for_bit_and_saves(tmp_path, name):
    cut = start(tmp_path / "cut", USABLE[name])
    first = saved_weights(cut.folder)["params"]["Dense_1"]["kernel"]
    cut.advance()
    cut.close()
    finish(Run.resume(cut.folder, None, USABLE[name]))
    whole = finish(start(tmp_path / "whole", USABLE[name]))
    stored = [checkpoints.read(run.folder / "checkpoint.npz").arrays for run in (cut, whole)]
    chex.assert_trees_all_equal(*stored)
    last = saved_weights(cut.folder)
    chex.assert_tree_all_finite(last)
    assert (last["params"]["Dense_1"]["kernel"] != first).any()


def test_an_optimizer_is_never_given_a_loss_below_zero():
    def keep_least(gradients, least, weights, value, **_):
        return optax.tree.scale(-0.1, gradients), jnp.minimum(least, value)

    watcher = optax.GradientTransformationExtraArgs(lambda _: jnp.float32(jnp.inf), keep_least)
    settings = TINY.replace(entropy_weight=5, value_weight=0)
    state, _ = agents.PPO(mars_jax.make(SMALL), settings, optimizer=watcher).train(KEY)
    assert 0 <= state.optimizer[1] < jnp.inf


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_by_name_before_anything_is_written(tmp_path, name):
    with pytest.raises(ValueError, match=f"the optimizer {name} cannot be used"):
        start(tmp_path / "run", REFUSED[name])
    assert not (tmp_path / "run").exists()


def test_a_schedule_free_run_plays_its_average_and_starts_from_given_weights(tmp_path):
    optimizer = contrib.schedule_free_adamw(0.1)
    run = finish(start(tmp_path / "first", optimizer))
    state = run.state
    average = contrib.schedule_free_eval_params(state.optimizer[1], state.weights)
    chex.assert_trees_all_close(saved_weights(run.folder), average, atol=1e-6)
    kernels = [x["params"]["Dense_1"]["kernel"] for x in (average, state.weights)]
    assert not np.allclose(*kernels, atol=1e-4)

    second = start(tmp_path / "second", optimizer, init=str(run.folder))
    chex.assert_trees_all_close(saved_weights(second.folder), average, atol=1e-5)


def test_a_schedule_free_optimizer_is_not_annealed():
    def trained(anneal):
        settings = TINY.replace(anneal=anneal, entropy_weight=0)
        ppo = agents.PPO(mars_jax.make(SMALL), settings, optimizer=contrib.schedule_free_adamw)
        return jax.device_get(ppo.policy(ppo.train(KEY)[0]).step.weights)

    chex.assert_trees_all_close(trained(True), trained(False), atol=1e-6)
