"""Shared benchmark helpers: input generation, command timing, and virtual environments for peer tools."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

from tests.support.data import LABELS, PUBLIC_DATA, SAMPLE_DIALOGUES, generate_news_text
from tests.support.servers import Installation, create_temporary_database


def parse_options(description, **defaults):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--json", action="store_true")
    for name, default in defaults.items():
        argument_options = {"action": "store_true"} if default is False else {"type": type(default), "help": " "}
        parser.add_argument(f"--{name.replace('_', '-')}", default=default, **argument_options)
    return parser.parse_args()


def print_results(results, as_json):
    print(json.dumps(results, indent=None if as_json else 2, ensure_ascii=False))


def create_peer_environment(name, *requirements):
    """Installs the latest releases that `requirements` allow in a virtual environment, and returns its interpreter."""
    directory = Path(tempfile.gettempdir(), f"duologue-peer-{name}-{sys.implementation.cache_tag}")
    for arguments in (
        ["venv", "--allow-existing", "--python", sys.executable, directory],
        ["pip", "install", "--python", directory, "--upgrade", "--compile-bytecode", *requirements],
    ):
        subprocess.run([sys.executable, "-m", "uv", "--quiet", "--system-certs", *arguments], check=True)
    return directory / "bin/python"


def pin_installed(*packages):
    """For a peer that must run on the same PyTorch as the product."""
    return [f"{package}=={version(package)}" for package in packages]


@contextmanager
def temporary_installation(database_url="", redis_url=""):
    with (
        tempfile.TemporaryDirectory(prefix="duologue-benchmark-") as home,
        create_temporary_database(database_url) as url,
        Installation(home, DATABASE_URL=url, REDIS_URL=redis_url) as site,
    ):
        yield site


def call_in_installation(site, function, *arguments):
    """Calls a function, named by its dotted path, in a process that has the installation's database open."""
    code = (
        "import json, sys; from duologue.site.startup import open_database; open_database();"
        "from django.utils.module_loading import import_string;"
        "print(json.dumps(import_string(sys.argv[1])(*json.loads(sys.argv[2]))))"
    )
    command = [sys.executable, "-c", code, function, json.dumps(arguments)]
    return json.loads(subprocess.run(command, env=site.environment, check=True, stdout=subprocess.PIPE).stdout)


def measure_command(command, environment=None):
    """Runs `command`. Returns its wall time (including start-up) and peak memory, and its stdout."""
    start_time = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _pid, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return {"seconds": round(time.perf_counter() - start_time, 2), "peak_mb": usage.ru_maxrss // 1024}, output


def compute_percentile(values, quantile):
    return sorted(values)[min(int(quantile * len(values)), len(values) - 1)]


@cache
def _load_sentences():
    """Returns sentences by label: real news if `PUBLIC_DATA` exists, and synthetic text otherwise."""
    if not PUBLIC_DATA.is_dir():
        return {label: [generate_news_text(label, seed, 40) for seed in range(2500)] for label in LABELS}
    sentences_by_label = {}
    for line in (PUBLIC_DATA / "news/cnews.val.txt").read_text(encoding="utf-8").splitlines():
        label, text = line.split("\t", 1)
        sentences_by_label.setdefault(label, []).extend(re.findall("[^。！？]{5,120}[。！？]", text))
    return sentences_by_label


def generate_article(rng, label=None, length=None):
    label = label or rng.choice(list(_load_sentences()))
    length = length or rng.lognormvariate(6.6, 0.7)
    text = ""
    while len(text) < length:
        text += rng.choice(_load_sentences()[label])
    return label, text


@cache
def load_utterances():
    if not PUBLIC_DATA.is_dir():
        return [text for dialogue in SAMPLE_DIALOGUES for text in dialogue["utterances"]]
    files = sorted(PUBLIC_DATA.glob("kdconv/*/*.json"))
    dialogues = (dialogue for file in files for dialogue in json.loads(file.read_bytes()))
    return [utterance["message"] for dialogue in dialogues for utterance in dialogue["messages"]]


def write_corpus(path, dialogue_count, seed=0):
    """Writes a corpus with the paper's proportions: three dialogues of twenty utterances on each article."""
    rng = random.Random(seed)
    topics = {"体育": "sports", "娱乐": "entertainment", "科技": "technology"}
    with path.open("w", encoding="utf-8") as file:
        for number in range(dialogue_count):
            if number % 3 == 0:
                label, text = generate_article(rng, rng.choice(list(topics)), rng.randrange(300, 1300))
            lines = rng.choices(load_utterances(), k=20)
            transcript = [{"speaker": "AB"[index % 2], "text": line} for index, line in enumerate(lines)]
            article_record = {"title": text[:16], "text": text, "topic": topics[label]}
            record = {
                "id": f"d{number}",
                "article": article_record,
                "scenario": "两个同事在食堂。",
                "utterances": transcript,
            }
            print(json.dumps(record, ensure_ascii=False), file=file)
    return path
