from .playing import films as films
from .playing import replay as replay
from .playing import throughput as throughput
from .playing.choice import choose_suites as choose_suites
from .playing.collection import collect as collect
from .playing.evaluate import evaluate as evaluate
from .playing.play import play_suite as play_suite
from .playing.suites import task_suite as task_suite
