import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import s3fs
from conftest import need, run_process

KEY, SECRET = "test-key", "test-secret"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A MinIO server with one bucket: a client, and a way to run `fusion` against it."""
    need(shutil.which("minio"), "needs the MinIO server, `minio`, on the PATH")
    port, data = free_port(), tmp_path_factory.mktemp("minio")
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(data)}
    server = subprocess.Popen(
        [
            shutil.which("minio"),
            "server",
            "--quiet",
            "--address",
            f"127.0.0.1:{port}",
            data / "store",
        ],
        env={**settings, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"},
    )
    endpoint = f"http://127.0.0.1:{port}"

    def fusion(command, secret=SECRET):
        aws = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": secret,
        }
        return run_process(sys.executable, "-m", "fusion", *command.split(), **aws)

    try:
        for _ in range(100):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        client = s3fs.S3FileSystem(key=KEY, secret=SECRET, endpoint_url=endpoint)
        client.mkdir("bucket")
        yield client, fusion
    finally:
        server.kill()
        server.wait()


def test_a_run_reads_from_s3_writes_to_it_and_resumes(s3, cli, corpus):
    client, fusion = s3
    client.pipe("bucket/source.en", Path("source.en").read_bytes())
    command = f"refine s3://bucket/{corpus} --metric chrf --out s3://bucket/run"
    assert fusion(command).status == 0
    client.rm(["bucket/run/results/000001.parquet", "bucket/run/translations.txt"])
    assert "2 of 3 shard(s) were done already" in fusion(command).err
    expected = cli(f"refine {corpus} --metric chrf").out
    assert client.cat("bucket/run/translations.txt").decode() == expected
    assert "objective" in fusion("evaluate s3://bucket/run").out
    assert SECRET.encode() not in client.cat("bucket/run/run.json")


def test_storage_mistakes_are_plain_messages(s3, corpus):
    _, fusion = s3
    command = f"refine {corpus} --metric chrf --out"
    assert "bucket does not exist" in fusion(f"{command} s3://absent/run").refusal()
    assert "s3://bucket/other" in fusion(f"{command} s3://bucket/other", secret="wrong").refusal()
