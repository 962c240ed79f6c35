import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# openreward's defaults reach the public service. Nothing in the tests may leave this machine.
os.environ["OPENREWARD_DISABLE_UPDATE_CHECK"] = "1"
for name in "OPENREWARD_URL", "OPENREWARD_API_URL", "OPENREWARD_SESSION_URL":
    os.environ[name] = "http://127.0.0.1:9"


MOST_MAPPINGS = 25_000


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Every case compiles anew, so `.ci/run` has time for only some cases of a slow test."""
    for item in items:
        chosen, slow = item.get_closest_marker("in_ci"), item.get_closest_marker("slow")
        if chosen and slow and not any(text in f"[{item.callspec.id}]" for text in chosen.args):
            item.add_marker("sweep")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Share compiled code with subprocesses, and leave the user's cache alone."""
    import jax

    shared_by_workers = tmp_path_factory.getbasetemp().parent / "jax-cache"
    own = (
        shared_by_workers if os.getenv("PYTEST_XDIST_WORKER") else tmp_path_factory.mktemp("cache")
    )
    folder = os.getenv("JAX_COMPILATION_CACHE_DIR") or str(own)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(autouse=True)
def room_for_compiled_code():
    """A worker compiles more than its memory mappings can hold."""
    import jax

    from mars_jax.host import mappings

    if mappings.count() > MOST_MAPPINGS:
        jax.clear_caches()


@pytest.fixture
def cli(capsys):
    """Run `mars-jax` in this process -> (status, standard output, standard error)."""
    from mars_jax.cli import main

    def run(*arguments):
        import jax

        jax.devices()  # Started first, so that the command cannot change the device count.
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def mistake(cli):
    """Run a command that must fail in one line, and return the line."""

    def run(*arguments):
        status, out, err = cli(*arguments)
        assert (status, out) == (2, "")
        assert err.count("\n") == 1
        return err

    return run
