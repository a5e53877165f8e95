"""Fresh processes, timed from outside."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.speed.timing import report, side_by_side

ONE_MODEL = "import pydantic\nclass Model(pydantic.BaseModel):\n    field: int"


def milliseconds(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - began)


def speed():
    python = partial(partial, milliseconds, sys.executable, "-c")
    contenders = {
        "pydantic and one model": python(ONE_MODEL),
        "import loopfuse": python("import loopfuse"),
        "--help": partial(milliseconds, Path(sys.executable).with_name("loopfuse"), "--help"),
        "a first Guard": python("import loopfuse; loopfuse.Guard()"),
    }
    report("a new process", side_by_side(contenders, rounds=15), "ms")
