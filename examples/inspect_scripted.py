"""Run the Inspect task on a scripted model. For a real one, pass its name as `model`."""

import inspect_ai
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from text_tool import scripted_direction

import mars_jax
from mars_jax.adapters import inspect_task


def answer(messages: list, *_: object) -> ModelOutput:
    arguments = {"direction": scripted_direction(messages[-1].text)}
    output = ModelOutput.for_tool_call("scripted", "move", arguments)
    output.usage = ModelUsage()  # Otherwise Inspect downloads a tokenizer.
    return output


model = get_model("mockllm/model", custom_outputs=answer)
(log,) = inspect_ai.eval(inspect_task.mars_explorer("small", per_tier=2), model, display="none")
print(mars_jax.Results(inspect_task.rows(log)))
