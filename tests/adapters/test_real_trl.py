"""Real TRL and a real model. They need torch, so docs/llm-training.md runs them apart."""

import os
import statistics

import pytest

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
pytest.importorskip("trl")

import transformers

from examples import small_model, train_grpo
from mars_jax.adapters.transcripts import transcript
from mars_jax.adapters.trl import MarsEnv
from mars_jax.evaluation import replay
from mars_jax.host import files

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("style", ["openai", "transformers", "text"])
def test_the_models_own_template_renders_transcripts(style):
    chat = transcript("mars_small_0000", "RRD", style=style)
    tokenizer = transformers.AutoTokenizer.from_pretrained(train_grpo.MODEL)
    text = tokenizer.apply_chat_template(chat["messages"], tools=chat.get("tools"), tokenize=False)
    assert all(message["content"] in text for message in chat["messages"])
    assert text.count("<|im_start|>assistant") == 3


def test_the_rewards_that_trl_logs_are_replays(tmp_path):
    rows = []

    class Recorded(MarsEnv):
        def get_reward(self):
            ended = self.episode.fork()
            ended.stop()
            rows.append({name: value for name, value in ended.row().items() if name != "return"})
            return super().get_reward()

    trainer = train_grpo.trainer(str(tmp_path), Recorded)
    trainer.train()
    files.write_rows(tmp_path / "rows.jsonl", rows)
    again = replay.replay(replay.read_recordings(tmp_path / "rows.jsonl")).rows()
    earned = [statistics.fmean(row["return"] for row in again[i : i + 4]) for i in (0, 4, 8)]
    logged = [entry["reward"] for entry in trainer.state.log_history if "reward" in entry]
    print(logged, earned, [row["moves"] for row in rows])
    assert len(rows) == 12 and sum(len(row["moves"]) for row in rows) >= 12
    assert logged == pytest.approx(earned, abs=1e-5)


def test_a_real_model_plays_to_the_end(tmp_path):
    small_model.play(1).save(tmp_path / "rows.jsonl")
    again = replay.replay(recorded := replay.read_recordings(tmp_path / "rows.jsonl"))
    assert not replay.false_claims(recorded, again) and again.rows()[0]["termination"] != "running"
