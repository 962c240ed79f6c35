"""Training steps a second beside rejax, on one device: `python -m benchmarks.training`.

Both get the Small tier, the same features and layer widths, and the same batch, epochs and
minibatches. rejax has two such networks, for actor and critic, and no layer norm.
"""

import jax
import rejax
from gymnax.environments import spaces

import mars_jax
from benchmarks.compare import median_seconds
from mars_jax import throughput
from mars_jax.agents.learner import PPO, Settings
from mars_jax.agents.network import map_features
from mars_jax.wrappers import Wrapper

KEY = jax.random.key(0)


class WithFeatures(Wrapper):
    def started(self, observation: jax.Array, state: object) -> tuple:
        return map_features(observation).vector, state

    def step(self, *arguments: object) -> tuple:
        observation, *rest = self.env.step(*arguments)
        return map_features(observation).vector, *rest

    def observation_space(self, params: object = None) -> spaces.Box:
        return spaces.Box(0, 4, jax.eval_shape(self.reset, KEY)[0].shape)


def main() -> None:
    env, settings = mars_jax.make("MarsExplorer-Small-v0"), Settings(total_steps=81_920, mask=False)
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
    for name, trainer in (
        ("mars-jax", PPO(env.game, env.default_params, settings)),
        ("rejax", theirs),
    ):
        train = jax.jit(trainer.train)
        seconds = median_seconds(lambda train=train: jax.block_until_ready(train(KEY)), runs=3)
        print(f"{name}: {settings.total_steps / seconds:,.0f} steps/s")
    print(throughput.hardware())


if __name__ == "__main__":
    main()
