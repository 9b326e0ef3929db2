"""Run each command that arrives on standard input, and answer with its status, time and memory.

A child's peak memory starts at its parent's, so commands need a parent as small as this one.
"""

import json
import os
import sys
import time

RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def launch(argv: list[str], env: dict[str, str], out: str, err: str) -> tuple[int, float, int]:
    create = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    streams = (os.devnull, os.O_RDONLY), (out, create), (err, create)
    actions = [(os.POSIX_SPAWN_OPEN, fd, *stream, 0o600) for fd, stream in enumerate(streams)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(argv[0], argv, env, file_actions=actions), 0)
    seconds = time.perf_counter() - start
    return os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss * RSS_UNIT


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(launch(*json.loads(line))), flush=True)
