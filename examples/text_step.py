"""A loop for a model that has no tools: plain text goes in, and the move is read from it."""

import mars_jax


def model(conversation: list[str]) -> str:
    """Put your own here."""
    return "The east is open. <move>right</move>"


for seed in range(3):  # Each seed is another map.
    episode = mars_jax.TextEpisode({"seed": seed, "difficulty": "small"}, view="window", patience=3)
    conversation = [episode.prompt(plain=True)]
    while not episode.finished:
        answer = model(conversation)
        conversation += [answer, episode.step(answer).text]
    print(f"seed {seed}: {episode.row()['termination']}, return {episode.total_reward:.1f}")
