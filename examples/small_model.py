"""Let a model that cannot keep to a format play: its answer is drawn from the four directions.

uv run --isolated --with torch --with transformers python examples/small_model.py

SmolLM2-135M-Instruct won none of the first 10 small tasks. In this way it drove off the map every
time, after 3.5 moves and with 25.5% seen. Answering freely, under `mars-jax llm --plain
--max-tokens 24`, it never made a valid move.
"""

import os

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", JAX_PLATFORMS="cpu")

import torch
import transformers

import mars_jax

MODEL, DIRECTIONS = "HuggingFaceTB/SmolLM2-135M-Instruct", ("up", "down", "left", "right")


@torch.inference_mode()
def play(count: int = 10) -> mars_jax.Results:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    torch.manual_seed(0)
    choices, rows = [tokenizer.encode(word)[0] for word in DIRECTIONS], []
    for task in mars_jax.tasks.list_tasks("train", "small", count):
        episode = mars_jax.TextEpisode(task)
        messages = [{"role": "user", "content": episode.prompt(plain=True)}]
        while not episode.finished:
            chat = tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True
            )
            logits = model(**tokenizer(f"{chat}<move>", return_tensors="pt")).logits[0, -1]
            answer = f"<move>{DIRECTIONS[logits[choices].softmax(0).multinomial(1).item()]}</move>"
            messages[1:] = [  # It sees the prompt and the last exchange.
                {"role": "assistant", "content": answer},
                {"role": "user", "content": episode.step(answer).text},
            ]
        rows.append(episode.row())
    return mars_jax.Results(rows)


if __name__ == "__main__":
    print(play())
