"""Teach a small model the tool call from a planner's episodes, then train it with TRL's GRPO.

It needs torch, so it runs in an environment of its own, and a CPU will do:

    uv run --isolated --with trl python examples/train_grpo.py
"""

import functools
import os

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", JAX_PLATFORMS="cpu")

import datasets
import transformers
import trl
from trl.chat_template_utils import qwen2_5_chat_template

import mars_jax
from mars_jax.adapters.transcripts import transcripts
from mars_jax.adapters.trl import MarsEnv, dataset

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPTIONS = {"view": "changes", "reward": "coverage"}
COMMON = {
    "report_to": "none",
    "save_strategy": "no",
    "bf16": False,
    "gradient_checkpointing": False,
}


def warm_up(model: object, tokenizer: object, folder: str, steps: int) -> None:
    rows = mars_jax.evaluate(mars_jax.agents.frontier, tiers="small", record_moves=True).rows()
    chats = [
        transcripts(row["task"], row["moves"], style="transformers", history=3, **OPTIONS)[0]
        for row in rows[:steps]
    ]
    data = [{"messages": chat["messages"], "tools": chat["tools"]} for chat in chats]
    settings = trl.SFTConfig(
        folder,
        max_steps=steps,
        per_device_train_batch_size=1,
        learning_rate=5e-4,
        assistant_only_loss=True,
        max_length=2048,
        **COMMON,
    )
    table = datasets.Dataset.from_list(data, on_mixed_types="use_json")
    trl.SFTTrainer(model, settings, train_dataset=table, processing_class=tokenizer).train()


def trainer(folder: str, environment: type = MarsEnv, steps: int = 3) -> trl.GRPOTrainer:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = qwen2_5_chat_template  # The model's own has no tool calls.
    warm_up(model, tokenizer, folder, steps=12)
    settings = trl.GRPOConfig(
        folder,
        max_steps=steps,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        num_generations=4,
        max_completion_length=400,
        logging_steps=1,
        **COMMON,
    )
    return trl.GRPOTrainer(
        model,
        args=settings,
        processing_class=tokenizer,
        train_dataset=dataset(tiers="small", seeds=1000),
        environment_factory=functools.partial(environment, **OPTIONS),
    )


if __name__ == "__main__":
    trainer("grpo-run").train()
