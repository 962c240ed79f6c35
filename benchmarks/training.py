"""Training steps a second beside rejax, on one core: `python -m benchmarks.training`.

On each tier, both get the same features and our default batch, epochs and minibatches. rejax cannot
share layers between actor and critic, so our trainer is timed on its network as well as on our own.
"""

import functools
import importlib.util

import flax.linen as nn
import jax
from gymnax.environments import spaces

import mars_jax
from benchmarks.timing import in_turns, keep_to_one_core
from mars_jax.agents.learner import PPO
from mars_jax.agents.networks.actor_critic import ActorCritic, Features, map_features
from mars_jax.agents.settings import Settings
from mars_jax.evaluation import throughput
from mars_jax.wrappers import Wrapper


class WithFeatures(Wrapper):
    def started(self, observation: jax.Array, state: object) -> tuple:
        return map_features(observation).vector, state

    def step(self, *arguments: object) -> tuple:
        observation, *rest = self.env.step(*arguments)
        return map_features(observation).vector, *rest

    def observation_space(self, params: object = None) -> spaces.Box:
        return spaces.Box(0, 4, jax.eval_shape(self.reset, jax.random.key(0))[0].shape)


class RejaxNetwork(ActorCritic):
    @nn.compact
    def __call__(self, features: Features) -> tuple[jax.Array, jax.Array]:
        from rejax.networks import MLP

        actor, critic = (MLP(self.hidden, nn.relu)(features.vector) for _ in range(2))
        return nn.Dense(len(mars_jax.Action))(actor), nn.Dense(1)(critic)[..., 0]


def trainers(tier: str, total_steps: int) -> dict[str, object]:
    env = mars_jax.make(mars_jax.tasks.TIERS[tier])
    settings = PPO(env, Settings(total_steps=total_steps, mask=False)).settings
    ours = {"mars-jax, its own network": PPO(env, settings)}
    if not importlib.util.find_spec("rejax"):
        return ours
    import rejax

    theirs = rejax.PPO.create(
        env=WithFeatures(env),
        env_params=env.default_params,
        agent_kwargs={"hidden_layer_sizes": settings.hidden, "activation": "relu"},
        total_timesteps=settings.total_steps,
        eval_freq=settings.total_steps,
        num_envs=settings.num_envs,
        num_steps=settings.rollout_steps,
        num_epochs=settings.epochs,
        num_minibatches=settings.minibatches,
    ).replace(eval_callback=lambda *_: 0)
    network = RejaxNetwork(settings.hidden, settings.mask, settings.view)
    return {
        "rejax": theirs,
        "mars-jax, rejax's network": PPO(env, settings, network=network, features=map_features),
        **ours,
    }


def main() -> None:
    keep_to_one_core()
    steps, key = 40_960, jax.random.key(0)
    for tier in "small", "large":
        named = trainers(tier, steps)
        works = [functools.partial(jax.jit(trainer.train), key) for trainer in named.values()]
        for name, seconds in zip(named, in_turns(works, runs=11), strict=True):
            print(f"{tier}, {name}: {steps / seconds:,.0f} steps/s")
    print(throughput.hardware())


if __name__ == "__main__":
    main()
