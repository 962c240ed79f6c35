"""The Inspect task against scripted models. No real model is called or scored."""

import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import ROOT, needs_posix, python, read_jsonl, ros_map

import mars_jax
from examples.text_tool import scripted_direction

inspect_ai = pytest.importorskip("inspect_ai")

# Inspect leaves some of its own streams for the garbage collector to close.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def planner_rows():
    return mars_jax.evaluate(mars_jax.agents.frontier, tiers="small", record_moves=True).rows()


def played(rows):
    added = "agent", "model", "epoch", "input_tokens", "output_tokens", "invalid_calls", "protocol"
    assert all(row.keys() >= set(added) for row in rows)
    return [{name: value for name, value in row.items() if name not in added} for row in rows]


def run_scripted(script, tmp_path, limits=None, **settings):
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    from mars_jax.adapters import inspect_task

    def answer(messages, tools, tool_choice, config):
        call = script(messages)
        output = (
            ModelOutput.for_tool_call("scripted", *call)
            if isinstance(call, tuple)
            else ModelOutput.from_content("scripted", call or "Hm.")
        )
        output.usage = ModelUsage(input_tokens=10, output_tokens=2, total_tokens=12)
        return output

    model = get_model("mockllm/model", custom_outputs=answer)
    (log,) = inspect_ai.eval(
        inspect_task.mars_explorer(**settings),
        model,
        log_dir=str(tmp_path),
        display="none",
        **limits or {},
    )
    assert log.status == "success"
    return log, inspect_task.rows(log)


@pytest.mark.slow
def test_a_scripted_model_gets_the_planners_rows_with_a_bounded_history(tmp_path, planner_rows):
    lengths = []

    def script(messages):
        lengths.append(len(messages))
        return "move", {"direction": scripted_direction(messages[-1].text)}

    log, rows = run_scripted(script, tmp_path, tiers="small", per_tier=2, history=3)
    assert played(rows) == planner_rows[:2]
    assert max(lengths) == 1 + 3 * 2 and len(lengths) == sum(row["steps"] for row in rows)
    means = {score.name: score.metrics["mean"].value for score in log.results.scores}
    assert means["success"] == 1 and means["return"] == pytest.approx(
        (rows[0]["return"] + rows[1]["return"]) / 2
    )


def test_turns_without_a_valid_call_are_bounded(tmp_path):
    right = "move", {"direction": "right"}
    useless = [
        None,
        ("move", {"direction": "east"}),
        ("fly", {}),
        ("move", {"direction": "down", "n": 2}),
    ]
    calls = iter([*useless[:3], right, *useless, right])
    _, (row,) = run_scripted(
        lambda messages: next(calls), tmp_path, task_ids="mars_small_0000", patience=4
    )
    assert (row["termination"], row["moves"], row["return"]) == ("no_valid_call", "R", 4.8)
    assert list(calls) == [right] and row["invalid_calls"] == 7


def test_rollouts_stay_apart_and_inspects_limits_end_them(cli, tmp_path):
    answers = itertools.cycle(["<move>RL</move>", "<move>DU</move>"])
    settings = {"task_ids": "mars_small_0000", "reward": "coverage", "plain": True, "drive": True}
    log, rows = run_scripted(
        lambda _: next(answers), tmp_path, {"message_limit": 15}, rollouts=2, history=2, **settings
    )
    assert [(row["epoch"], row["termination"]) for row in rows] == [
        (1, "message_limit"),
        (2, "message_limit"),
    ]
    for row in rows:
        assert (
            row["return"] == pytest.approx(row["coverage"], abs=1e-6) and 12 <= row["steps"] <= 16
        )
        assert (row["input_tokens"], row["output_tokens"]) == (5 * row["steps"], row["steps"])
    status, out, _ = cli("llm", "--from-log", log.location, "--out", tmp_path / "rows.csv")
    assert status == 0 and "2 in 'message_limit'" in out
    assert mars_jax.Results.load(tmp_path / "rows.csv").rows() == rows
    assert "0 of 2 claimed results differ" in cli("replay", tmp_path / "rows.csv")[1]


def test_changes_that_leave_the_history_are_in_the_prompts_map(tmp_path):
    prompts = []

    def script(messages):
        prompts.append(messages[0].text)
        return "move", {"direction": "right" if len(prompts) < 4 else "up"}

    run_scripted(script, tmp_path, task_ids="mars_small_0000", view="changes", history=1)
    whole = mars_jax.TextEpisode("mars_small_0000")
    whole.drive("RR")
    assert prompts[0] == prompts[1] and prompts[3].endswith(whole.observation())


@pytest.fixture
def chat_server(monkeypatch):
    """A scripted chat-completions server. Its HTTP statuses come from `statuses`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, server.last_request = next(server.statuses), request
            server.requests += 1
            direction = scripted_direction(request["messages"][-1]["content"])
            function = {"name": "move", "arguments": json.dumps({"direction": direction})}
            message = {
                "role": "assistant",
                "tool_calls": [{"id": "c", "type": "function", "function": function}],
            }
            choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
            reply = {
                "id": "r",
                "object": "chat.completion",
                "created": 0,
                "model": "scripted",
                "choices": [choice],
            }
            error = {
                "message": "no",
                "code": "context_length_exceeded" if status == 400 else "busy",
            }
            body = json.dumps(reply if status == 200 else {"error": error}).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("LOCAL_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("LOCAL_API_KEY", "unused")
        # Inspect remembers a model by its name, with the address that it first had.
        server.model = f"openai-api/local/m{server.server_port}"
        server.requests = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_the_command_rides_out_429_and_500(cli, chat_server, tmp_path, planner_rows):
    chat_server.statuses = itertools.chain([200, 429, 200, 200, 500], itertools.repeat(200))
    command = ["llm", "--model", "openai-api/local/flaky", "--task", "mars_small_0002"]
    status, out, _ = cli(*command, "--log-dir", tmp_path, "--out", tmp_path / "rows.jsonl")
    assert status == 0 and "100.0%" in out
    assert played(read_jsonl(tmp_path / "rows.jsonl")) == [planner_rows[2]]


def test_retries_are_bounded_and_a_failed_task_gets_no_row(mistake, chat_server, tmp_path):
    chat_server.statuses = itertools.repeat(500)
    command = [
        "llm",
        "--model",
        "openai-api/local/down",
        "--task",
        "mars_small_0002",
        "--retries",
        0,
    ]
    assert "1 task(s) have no row" in mistake(*command, "--log-dir", tmp_path)
    assert chat_server.requests == 1


def test_a_retry_of_the_log_gives_the_rows(cli, chat_server, tmp_path, planner_rows):
    chat_server.statuses = itertools.chain([401], itertools.repeat(200))
    command = "llm --model openai-api/local/m --task mars_small_0002 --rollouts 2 --temperature 0.3"
    status, _, err = cli(*command.split(), "--retries=0", "--log-dir", tmp_path / "first")
    assert status == 2 and "--from-log" in err and chat_server.last_request["temperature"] == 0.3
    first = str(next((tmp_path / "first").glob("*.eval")))
    (log,) = inspect_ai.eval_retry(first, log_dir=str(tmp_path / "second"), display="none")
    assert cli("llm", "--from-log", log.location, "--out", tmp_path / "rows.jsonl")[0] == 0
    assert played(read_jsonl(tmp_path / "rows.jsonl")) == [planner_rows[2]] * 2


@pytest.mark.slow
def test_inspects_own_command_finds_the_task(chat_server, tmp_path, planner_rows):
    from inspect_ai.log import read_eval_log

    from mars_jax.adapters import inspect_task

    chat_server.statuses = itertools.repeat(200)
    command = "eval mars_jax/mars_explorer --model openai-api/local/m -T task_ids=mars_small_0002"
    python("-m", "inspect_ai", *command.split(), "--log-dir", tmp_path, cwd=tmp_path)
    (log,) = tmp_path.glob("*.eval")
    assert played(inspect_task.rows(read_eval_log(str(log)))) == [planner_rows[2]]


def test_an_unknown_provider_is_named(mistake, tmp_path):
    assert "cannot run nobody/model" in mistake(
        "llm", "--model", "nobody/model", "--task", "mars_small_0000", "--log-dir", tmp_path
    )


@pytest.mark.slow
def test_the_example(tmp_path):
    assert "100.0%" in python(ROOT / "examples" / "inspect_scripted.py", cwd=tmp_path)


def test_a_call_that_cannot_be_parsed_and_an_answer_that_is_cut_short_are_named(tmp_path):
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    from mars_jax.adapters import inspect_task

    def answer(*_):
        output = ModelOutput.for_tool_call("scripted", "move", {})
        output.message.tool_calls[0].parse_error = "unterminated string"
        output.choices[0].stop_reason, output.usage = "max_tokens", ModelUsage()
        return output

    task = inspect_task.mars_explorer("small", per_tier=1, patience=2)
    model = get_model("mockllm/model", custom_outputs=answer)
    (log,) = inspect_ai.eval(task, model, log_dir=str(tmp_path), display="none")
    assert log.samples[0].messages[2].error.message == "unterminated string"
    assert inspect_task.rows(log)[0]["termination"] == "max_tokens"


@pytest.mark.slow
def test_a_resumed_run_pays_for_no_episode_twice(cli, mistake, chat_server, tmp_path, planner_rows):
    out, (first, second) = tmp_path / "rows.jsonl", (row["steps"] for row in planner_rows[:2])
    command = "llm", "--model", chat_server.model, "--tier=small", "--per-tier=2", "--out", out
    command += "--concurrency=1", "--retries=0", "--log-dir", tmp_path
    chat_server.statuses = itertools.chain([200] * first, itertools.repeat(401))
    status, _, error = cli(*command)
    assert status == 2 and "--resume" in error and len(read_jsonl(out)) == 1
    assert "exists" in mistake(*command)
    chat_server.statuses = iter([200] * second)
    assert cli("llm", "--resume", "--out", out)[0] == 0
    assert played(read_jsonl(out)) == planner_rows[:2] and not list(chat_server.statuses)
    assert "Tokens" in cli("llm", "--resume", "--out", out)[1]


@pytest.mark.slow
def test_private_tasks_replay_and_a_comparison_names_the_protocols(cli, chat_server, tmp_path):
    chat_server.statuses = itertools.repeat(200)
    (tmp_path / "lab.txt").write_text("@........\n.######..\n.........\n")
    command = "llm", "--model", chat_server.model, "--log-dir", tmp_path
    private = "--tier=small", "--seed=987654321"
    a, b, c = (tmp_path / f"{name}.jsonl" for name in "abc")
    assert cli(*command, *private, "--out", a)[0] == 0
    assert cli(*command, *private, "--out", b, "--history=2", "--temperature=0.5")[0] == 0
    assert cli(*command, "--map", tmp_path / "lab.txt", "--out", c)[0] == 0
    notes = " ".join(mars_jax.compare(a, b).notes)
    assert "history is 4 in A, 2 in B" in notes and "temperature" in notes
    assert "0 of 1 claimed" in cli("replay", a)[1]
    assert read_jsonl(c)[0]["termination"] == "exploration_complete"


@pytest.fixture
def llm(cli, chat_server, tmp_path):
    """Run `mars-jax llm` against the scripted server, with its rows in `llm.out`."""

    def run(*arguments):
        model = chat_server.model
        usual = "--concurrency=1", "--log-dir", tmp_path / "logs", "--out", run.out
        return cli("llm", "--model", model, *usual, *arguments)

    run.out = tmp_path / "model.csv"
    chat_server.statuses = itertools.repeat(200)
    return run


@pytest.mark.slow
@pytest.mark.parametrize("answered", [0, 3])
def test_time_that_a_failing_provider_took_gives_no_row(cli, llm, chat_server, answered):
    chat_server.statuses = itertools.chain([200] * answered, itertools.repeat(503))
    status, _, err = llm("--task=mars_small_0002", "--time-limit=3")
    assert status == 2 and "provider" in err and "--resume" in err and not llm.out.exists()
    chat_server.statuses = itertools.repeat(200)
    assert cli("llm", "--resume", "--out", llm.out)[0] == 0
    assert mars_jax.Results.load(llm.out).rows()[0]["steps"] > 3


@pytest.mark.slow
def test_time_that_the_model_took_is_its_loss(llm, chat_server):
    chat_server.statuses = (time.sleep(0.4) or 200 for _ in itertools.count())
    assert llm("--task=mars_small_0000", "--time-limit=3")[0] == 0
    (row,) = mars_jax.Results.load(llm.out).rows()
    assert row["termination"] == "time_limit" and row["steps"] > 0


def test_an_overflow_loses_the_episode(cli, llm, chat_server):
    chat_server.statuses = itertools.chain([400] * 4, itertools.repeat(200))
    assert llm("--tier=small", "--per-tier=6")[0] == 0
    table = cli("table", llm.out)[1]
    assert "33.3%" in table and "4 in 'context_overflow'" in table


@pytest.mark.slow
def test_a_baseline_plays_the_private_tasks_of_a_model(cli, llm, tmp_path):
    assert llm("--tier=small", "--seed=5", "--seed=1000005")[0] == 0
    baseline = tmp_path / "baseline.csv"
    private = "--tier=small", "--private=5", "--private=1000005"
    assert cli("eval", *private, "--out", baseline)[0] == 0
    ((count, gains),) = mars_jax.compare(baseline, llm.out).values()
    assert count == 2 and gains["moves"].mean == 0
    splits = mars_jax.tasks.SPLITS
    public = {repr(x.level) for split in splits for x in mars_jax.tasks.list_tasks(split, "small")}
    for row in mars_jax.Results.load(llm.out).rows():
        task = mars_jax.tasks.get_task(row["task"])
        assert task.seed == row["terrain_seed"] and repr(task.level) not in public


@pytest.mark.slow
def test_a_model_on_a_map_pairs_replays_and_resumes_on_no_other(cli, llm, mistake, tmp_path):
    a = ros_map(tmp_path / "a" / "map.yaml", wall=5)
    b = ros_map(tmp_path / "b" / "map.yaml", wall=7)
    assert llm("--map", a)[0] == 0
    assert "on another map" in mistake("llm", "--resume", "--map", b, "--out", llm.out)
    assert cli("eval", "--map", a, "--out", tmp_path / "baseline.csv")[0] == 0
    comparison = mars_jax.compare(tmp_path / "baseline.csv", llm.out)
    assert comparison.summary()["maps"]["path_m"].mean == 0 and not comparison.notes
    assert "0 of 1 claimed" in cli("replay", llm.out, "--map", a)[1]


@pytest.mark.slow
def test_rows_from_a_log_are_added_to_a_file_and_never_replace_it(cli, llm, tmp_path):
    assert llm("--tier=small", "--per-tier=1")[0] == 0
    assert llm("--tier=small", "--per-tier=2", "--resume")[0] == 0
    before = mars_jax.Results.load(llm.out)
    for log in (tmp_path / "logs").glob("*.eval"):
        assert cli("llm", "--from-log", log, "--out", llm.out)[0] == 0
        assert mars_jax.Results.load(llm.out) == before and len(before.rows()) == 2


@needs_posix
@pytest.mark.slow
def test_ctrl_c_says_so_and_leaves_no_row(chat_server, tmp_path):
    chat_server.statuses = (time.sleep(1) or 200 for _ in itertools.count())
    program = (
        "import signal, mars_jax.cli as c; signal.signal(2, signal.default_int_handler); c.main()"
    )
    arguments = "llm --model openai-api/local/m --task mars_large_0000 --out rows.jsonl"
    command = [sys.executable, "-c", program, *arguments.split()]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while chat_server.requests < 2 and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode == 130 and not (tmp_path / "rows.jsonl").exists()
