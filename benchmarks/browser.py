"""Stands in for the pad's page: `browser.py FILE ADDRESS` submits that ink at once."""

import sys
import time
from http.client import HTTPConnection
from pathlib import Path


def submit(path: str, address: str) -> None:
    _, _, host, token, _ = address.split("/")
    body = Path(path).read_bytes()
    for _ in range(1000):
        connection = HTTPConnection(host)
        connection.request("POST", f"/{token}/1/submit", body, {"Origin": f"http://{host}"})
        status = connection.getresponse().status
        connection.close()
        if status != 409:  # Which says that the pad has not asked yet.
            return
        time.sleep(0.001)


if __name__ == "__main__":
    submit(*sys.argv[1:])
