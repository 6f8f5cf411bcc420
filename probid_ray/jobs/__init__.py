"""Each command as a Ray job. The only importer of Ray.

Ray reads these settings when it is imported, so they are made here, before any module of this package can.
"""

import os
import secrets
import sys

os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.2")  # how soon a finished run is noticed
os.environ.setdefault("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")  # trials write their own curves
os.environ.setdefault("POLARS_MAX_THREADS", "1")  # each task has one CPU

PRIVATE_FOLDER = "PROBID_PRIVATE_FOLDER"  # set on the nodes of a cluster that lies on one machine


def private_settings() -> dict[str, str]:
    """The environment of a cluster that nobody else can reach."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: the node is 127.0.0.1, and listens only there
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",  # or the API server would report that statistics are off
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one process fewer to start
        "RAY_worker_niceness": "0",  # at Ray's 15, any busy program on the machine starves the job
        "RAY_AUTH_MODE": "token",  # so other users of this machine cannot submit work either
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }


CAN_START_PRIVATELY = not os.environ.get("RAY_ADDRESS") and "ray" not in sys.modules
if CAN_START_PRIVATELY:
    os.environ.update(private_settings())
