"""What can be checked here of the systems that the tests are not run on."""

import pytest
from helpers import ROOT, python

WITHOUT_POSIX_MODULES = """
import sys
import filelock  # On Windows it has a lock of its own.
sys.modules.update(dict.fromkeys(["pty", "termios", "tty", "fcntl"]))
import pytest
sys.exit(pytest.main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_the_tests_that_need_modules_which_windows_lacks_are_skipped():
    needing = "takes_arrows or on_a_terminal or without_locks or need_no_flock"
    options = "-q", "-n0", "-m", "", "-k", needing, "-p", "no:cacheprovider"
    summary = python("-c", WITHOUT_POSIX_MODULES, *options, cwd=ROOT).splitlines()[-1]
    assert "skipped" in summary and "passed" not in summary and "error" not in summary
