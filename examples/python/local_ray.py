"""Starts Ray on this machine alone, so that it reaches nothing beyond the loopback interface."""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Otherwise Ray finds its address by aiming a socket at a public host, and reports its usage.
SETTINGS = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@contextmanager
def cluster(cpus: int | None = None) -> Iterator[str]:
    """A new cluster that this process is connected to, and its address."""
    if "ray" in sys.modules and not SETTINGS.items() <= os.environ.items():
        raise RuntimeError("Ray reads its settings as it is imported, so import it after this")
    os.environ.update(SETTINGS)
    # Only this process and those that it starts may use the cluster.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray

    with tempfile.TemporaryDirectory(prefix="ray-") as folder:
        # Even with its reports off, Ray asks each cloud's metadata address where it is running,
        # unless this file in the home folder tells it.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        home = str(Path.home())
        os.environ["HOME"] = folder
        try:
            started = ray.init("local", num_cpus=cpus, include_dashboard=False, _temp_dir=folder)
        finally:
            os.environ["HOME"] = home
        with started:
            yield started.address_info["address"]
