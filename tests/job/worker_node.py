"""A worker node on loopback. `ray start --address` works only where Ray listens on the network."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    head, folder, cpus, gpus = sys.argv[1:]
    ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
    resources = {"num_cpus": int(cpus), "num_gpus": int(gpus), "object_store_memory": 500_000_000}
    Node(RayParams(gcs_address=head, temp_dir=folder, node_ip_address="127.0.0.1", **ports, **resources))
    signal.pause()
