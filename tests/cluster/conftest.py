import os
import secrets
import tempfile
import uuid
from pathlib import Path

import pytest
from pyarrow import fs

from tests.cluster.servers import free_ports, is_open, program, serving


@pytest.fixture(scope="session")
def bucket():
    """On SeaweedFS. The AWS SDK is given everything that it would otherwise ask a metadata address for."""
    parts = ("master", "volume", "filer", "s3")
    flags = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    weed, ports = program("weed"), dict(zip(flags, free_ports(len(flags)), strict=True))
    keys = {"AWS_ACCESS_KEY_ID": "probid", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    settings = {
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in (keys | settings).items():
            patch.setenv(name, value)
        command = [weed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
        command += ["-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"]
        command += ["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=10MiB"]
        command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]
        command += [f"-{flag}={port}" for flag, port in ports.items()]
        with serving(command, Path(folder), lambda: is_open(ports["s3.port"]), **keys):
            fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("probid")
            yield "s3://probid"


@pytest.fixture
def s3(bucket):
    """A new place in the bucket."""
    return f"{bucket}/{uuid.uuid4().hex[:8]}"
