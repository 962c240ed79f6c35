"""Plain text in and out, in the shapes that GEM, SkyRL and tunix expect of an environment.

Subclass the framework's base class, and give it the matching methods.
"""

import mars_jax


class ForGem:
    def reset(self, seed: int | None = None) -> tuple[str, dict]:
        spec = {"seed": seed or 0, "difficulty": "small"}
        self.episode = mars_jax.TextEpisode(spec, view="window", patience=3)
        return self.episode.prompt(plain=True), {}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict]:
        reply = self.episode.step(action)
        truncated = reply.metadata.get("termination") in ("max_steps", "no_valid_call")
        return reply.text, reply.reward, reply.finished and not truncated, truncated, reply.metadata


class ForSkyRL:
    def __init__(self, env_config: object, extras: dict) -> None:
        self.episode = mars_jax.TextEpisode(extras["task"], view="window", patience=3)

    def init(self, prompt: list[dict]) -> tuple[list[dict], dict]:
        return [*prompt, {"role": "user", "content": self.episode.prompt(plain=True)}], {}

    def step(self, action: str) -> dict:
        reply = self.episode.step(action)
        return {
            "observations": [{"role": "user", "content": reply.text}],
            "reward": reply.reward,
            "done": reply.finished,
            "metadata": reply.metadata,
        }


class ForTunix(ForGem):
    def step(self, action: str) -> tuple[str, float, bool, dict]:
        reply = self.episode.step(action)
        return reply.text, reply.reward, reply.finished, reply.metadata


if __name__ == "__main__":
    answer, gem, tunix = "The east is open. <move>right</move>", ForGem(), ForTunix()
    sky = ForSkyRL(None, {"task": "mars_small_0000"})
    gem.reset(0), tunix.reset(0), sky.init([])
    print("rewards:", gem.step(answer)[1], sky.step(answer)["reward"], tunix.step(answer)[1])
