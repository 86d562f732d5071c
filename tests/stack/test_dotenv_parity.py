"""The CLI reads an env file as the real Compose does, or refuses it."""

import json
import os
import random
import subprocess

import pytest

from agoranomos import compose_binary, envfile
from agoranomos.errors import Problem

PIECES = ["a", "B", "4g", " ", " ", "#", "$", "$$", "${SEED}", "$SEED", "'", '"', "\\", "\\n", "=", ":", "%", "@", "é"]


def lines(count):
    choose = random.Random(1)
    for number in range(count):
        value = "".join(choose.choices(PIECES, k=choose.randint(0, 5)))
        quote = choose.choice(["", "", "'", '"'])
        yield (
            choose.choice(["", "export ", "  "])
            + f"V{number}"
            + choose.choice(["=", " = ", ": "])
            + f"{quote}{value}{quote}"
            + choose.choice(["", " ", " # note"])
            + choose.choice(["\n", "\r\n"])
        )
        yield envfile.assignment(f"W{number}", value) + "\n"


def is_accepted(line):
    try:
        return bool(envfile.parse(line, {"SEED": "seed"}))
    except Problem:
        assert not line.startswith("W")
        return False


@pytest.mark.parametrize("binary", ["TEST_OLDEST_COMPOSE", "TEST_NEWEST_COMPOSE"])
def test_same_values(binary, tmp_path):
    text = "SEED=seed\n" + "".join(filter(is_accepted, lines(1500)))
    (tmp_path / "values.env").write_bytes(("\ufeff" + text).encode())
    (tmp_path / "compose.yaml").write_text("name: parity\nservices: {one: {image: none, env_file: values.env}}")
    compose = [os.environ[binary]] if os.environ.get(binary) else compose_binary.find()
    config = subprocess.run([*compose, "config", "--format", "json"], cwd=tmp_path, capture_output=True, text=True)
    assert config.returncode == 0, config.stderr
    theirs = json.loads(config.stdout)["services"]["one"]["environment"]
    ours = {name: entry.value for name, entry in envfile.parse(text, {}).items()}
    assert len(ours) > 2000
    assert {name: value.replace("$$", "$") for name, value in theirs.items()} == ours
