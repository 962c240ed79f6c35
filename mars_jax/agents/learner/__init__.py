"""The PPO trainer, and training runs in a folder."""

from mars_jax.agents.learner.objective import Sample, advantages, loss
from mars_jax.agents.learner.ppo import PPO, TrainState

__all__ = ["PPO", "Sample", "TrainState", "advantages", "loss"]
