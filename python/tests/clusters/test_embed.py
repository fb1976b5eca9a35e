"""The example that embeds texts on Ray, as a user runs it."""

import subprocess
import sys

import numpy as np
import psutil
import pytest

from bench.workers import made_up_texts, reference
from examples.python import embed, local_ray

COMMAND = [sys.executable, "-m", "examples.python.embed"]
TEXTS = ["Größe zählt", "", " 東京 is far\u2028away ", "bread " * 400, "the last"]


def run(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=600)


def test_it_survives_a_worker_being_killed(tmp_path):
    texts, output = made_up_texts(20 * embed.CHUNK + 5), tmp_path / "vectors.npy"
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    command = [*COMMAND, tmp_path / "texts.txt", output, "--workers=2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as example:
        assert any(f"of {len(texts)} texts" in line for line in example.stderr)
        family = psutil.Process(example.pid).children(recursive=True)
        busy = [it for it in family if it.cmdline()[:1] == ["ray::Worker.embed"]]
        assert not output.exists()
        busy[0].kill()
        said = example.stderr.read()
    assert example.returncode == 0, said
    np.testing.assert_allclose(np.load(output), reference(texts), atol=1e-4, strict=True)


def test_it_runs_on_a_cluster_that_is_there(tmp_path):
    path, output = tmp_path / "texts.txt", tmp_path / "vectors.npy"
    path.write_text("\n".join(TEXTS) + "\n", "utf-16", newline="\r\n")
    with local_ray.cluster(2) as address:
        too_many = run(path, output, f"--address={address}", "--workers=3")
        assert "3 workers need a core each, and the cluster has 2 free" in too_many.stderr
        assert list(tmp_path.iterdir()) == [path]
        done = run(path, output, f"--address={address}")
    assert "cut to 256 tokens: 1" in done.stderr
    np.testing.assert_allclose(np.load(output), reference(TEXTS), atol=1e-4, strict=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding, newline, end):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS) + end, encoding, newline=newline)
    assert list(embed.read_texts(tmp_path / "texts.txt")) == TEXTS


@pytest.mark.parametrize(
    ("data", "saying"),
    [
        ("Größe".encode("cp1252"), "not text in UTF-8; save it as UTF-8"),
        ("一二 three".encode("utf-16")[:-1], "not text in UTF-16"),
        ("東京 is far".encode("utf-16-le"), "save it as UTF-8"),
        (b"", "it is empty"),
        (None, "there is no such file"),
    ],
)
def test_a_file_that_is_no_text_is_named(tmp_path, data, saying):
    if data is not None:
        (tmp_path / "texts.txt").write_bytes(data)
    done = run(tmp_path / "texts.txt", tmp_path / "vectors.npy")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"{tmp_path / 'texts.txt'}: " in done.stderr
    assert saying in done.stderr
