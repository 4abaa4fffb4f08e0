"""The worst delay of a message in other rooms while one person does each costly thing, at its stated limit."""

import asyncio
import html
import io
import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import httpx
import openpyxl
from websockets.exceptions import ConnectionClosed

from benchmarks import chat, ingest, support
from tests.support.data import (
    MARATHON,
    MARATHON_UTTERANCES,
    build_delivery_record,
    build_utterances,
    encode_json_lines,
    generate_news_text,
)
from tests.support.sockets import SocketClient

_PROBE_ROOMS_PER_ACTION = 4
_PROBE_INTERVAL_SECONDS = 0.1
_CSRF_SECRET = "c" * 32


class Actions:
    """Each `prepare_` method builds its input, and returns the function to measure. They run in this order."""

    def __init__(self, site, port, seed_data):
        self._site = site
        self._port = port
        self._seed_data = seed_data
        self._clients = {
            name: httpx.Client(
                base_url=f"http://127.0.0.1:{port}/p/1/",
                cookies={"duologue_session": session, "duologue_csrf": _CSRF_SECRET},
                headers={"X-CSRFToken": _CSRF_SECRET, "Authorization": f"Bearer {seed_data['tokens'][name]}"},
                follow_redirects=True,
                trust_env=False,
                timeout=600,
            )
            for name, session in seed_data["sessions"].items()
        }

    def _request(self, user, method, path, **options):
        client = self._clients[user]
        response = client.request(method, client.base_url.join(path), **options)
        assert response.is_success, (response.status_code, response.text[:2000])
        return response

    def _call_api(self, user, method, path, **options):
        return self._request(user, method, f"/api/v1/projects/1/{path}", **options).json()

    def _run_job(self, user, path, **options):
        job_path = f"jobs/{self._call_api(user, 'POST', path, **options)['id']}/"
        while not (job := self._call_api(user, "GET", job_path))["finished_at"]:
            time.sleep(0.5)
        assert job["state"] == "done", job

    def _connect(self, speaker, **options):
        server = SimpleNamespace(port=self._port)
        path = f"/ws/p/1/rooms/{self._seed_data['room']}/"
        return SocketClient(server, path, None, key=self._seed_data["sessions"][speaker], **options)

    def _join_room(self, speaker):
        client = self._connect(speaker, max_queue=None)
        client.receive_frame("events", where=lambda frame: not frame.get("more"), timeout_seconds=120)
        return client

    def _prepare_delivery(self, records):
        content = encode_json_lines(records)
        return lambda: self._run_job("lead", "deliveries/", files={"files": ("delivery.jsonl", content)})

    def _get_dialogue_path(self):
        rooms = self._call_api("admin", "GET", "rooms/", params={"phase": "finished"})["results"]
        return f"dialogues/{next(room['dialogue'] for room in rooms if room['id'] == self._seed_data['room'])}/"

    def prepare_nothing(self):
        return lambda: time.sleep(5)

    def prepare_roster_of_2000(self):
        def add_roster():
            text = "\n".join(f"person{number}" for number in range(2000))
            page = self._request("lead", "POST", "people/", data={"form": "roster", "pasted": text}).text
            entries = html.unescape(re.search('name="entries" value="(.*?)"', page)[1])
            assert (
                self._request("lead", "POST", "people/roster/", data={"entries": entries}).text.count("/link/") >= 2000
            )

        return add_roster

    def prepare_sparse_workbook_as_roster_and_in_preview(self):
        workbook = openpyxl.Workbook()
        workbook.active["A1"], workbook.active["XFD1048576"] = "username", "x"
        workbook.save(content := io.BytesIO())

        def upload_workbook():
            for path, field in (("people/", "file"), ("deliveries/import/", "uploads")):
                files = {field: ("sparse.xlsx", content.getvalue())}
                assert (
                    "too many cells" in self._request("lead", "POST", path, data={"form": "roster"}, files=files).text
                )

        return upload_workbook

    def prepare_delivery_of_100(self):
        return self._prepare_delivery(map(build_delivery_record, range(100)))

    def prepare_delivery_of_2000(self):
        return self._prepare_delivery(map(build_delivery_record, range(100, 2100)))

    def prepare_delivery_with_4000_phone_numbers(self):
        texts = ["，".join(f"打138{turn:04}{index:04}" for index in range(40)) for turn in range(100)]
        return self._prepare_delivery([build_delivery_record(3000, utterances=build_utterances(texts))])

    def prepare_delivery_with_article_of_500000_characters(self):
        article = MARATHON | {"text": generate_news_text("sports", 0, 500_000)}
        return self._prepare_delivery([build_delivery_record(3001, article=article)])

    def prepare_100_retractions_in_a_full_room_and_reconnect(self):
        def retract():
            client = self._join_room("B")
            for number in range(100):
                client.send("say", text=f"第{number}次修改")
                client.receive_event("say")
                client.send("retract")
                client.receive_event("retract")
                time.sleep(0.1)  # the rate limit
            client.socket.close()
            self._join_room("B").socket.close()

        return retract

    def prepare_40_sockets_that_do_not_read(self):
        def connect_silently():
            clients = [self._connect("A", max_queue=1) for _ in range(40)]
            self._join_room("B").socket.close()
            time.sleep(5)
            for client in clients:
                with suppress(OSError, ConnectionClosed):
                    client.socket.close_socket()

        return connect_silently

    def prepare_finishing_the_full_room(self):
        def finish():
            for speaker, kind in (("A", "confirm"), ("B", "finish")):
                client = self._join_room(speaker)
                client.send("confirm")
                client.receive_event(kind, timeout_seconds=120)
                client.socket.close()

        return finish

    def prepare_returning_editing_and_reopening_the_full_room(self):
        def reopen():
            path = self._get_dialogue_path()
            review_round = re.search(r'name="review_round" value="(\d+)"', self._request("admin", "GET", path).text)[1]
            verdict = {"decision": "return", "reasons": "unnatural", "review_round": review_round}
            self._request("admin", "POST", path, data=verdict | {f"note_{index}": "" for index in range(2000)})
            self._request("A", "POST", f"{path}rework/", data={"text_0": MARATHON_UTTERANCES[0] + "！"})
            client = self._join_room("B")
            assert self._request("A", "POST", f"{path}rework/", data={"reopen_room": ""}).url.path.endswith("/work/")
            client.receive_frame("events", where=lambda frame: frame["status"]["number"] > 4000, timeout_seconds=120)

        return reopen

    def prepare_withdrawing_an_article_with_2000_dialogues(self):
        path = f"articles/{self._seed_data['article']}/withdraw/"
        return lambda: self._request("admin", "POST", path)

    def prepare_restoring_that_article(self):
        decision = {"articles": self._seed_data["article"], "category": "sports"}
        return lambda: self._request("admin", "POST", "articles/decide/", data=decision)

    def _prepare_command(self, *arguments):
        def run_command():
            completed = self._site.run(*arguments, "--project", "other")
            assert completed.returncode == 0, completed.stderr

        return run_command

    def prepare_import_and_indexing_of_20000_dialogues(self):
        run_import = self._prepare_command(
            "corpus", "import", support.write_corpus(self._site.home / "corpus.jsonl", 20_000)
        )
        return lambda: (run_import(), time.sleep(30))  # a job that starts within 15 s builds the search index

    def prepare_release_of_20000_dialogues(self):
        return self._prepare_command("release", "create", "--out", self._site.home / "release")

    def prepare_import_of_20000_articles(self):
        return self._prepare_command("articles", "import", ingest.write_articles(self._site.home / "news.csv", 20_000))

    def prepare_undoing_the_import_of_dialogues(self):
        return self._prepare_command(
            "imports", "undo", self._site.json("imports", "list", "--project", "other")[0]["id"]
        )


def measure_delay(seats, action):
    finished = threading.Event()
    options = {"interval": _PROBE_INTERVAL_SECONDS, "seconds": 600, "should_stop": finished.is_set}
    with ThreadPoolExecutor(1) as executor:
        probe = executor.submit(asyncio.run, chat.measure_latency(seats, **options))
        time.sleep(chat.WARM_UP_SECONDS + 0.5)
        start_time = time.perf_counter()
        try:
            action()
            seconds = round(time.perf_counter() - start_time, 1)
            time.sleep(1)
            assert not probe.done(), "the probe rooms filled up before the action ended"
        finally:
            finished.set()
        return {"delay_ms": probe.result()["max_ms"], "seconds": seconds}


def measure_actions(database, redis, args):
    names = [name.removeprefix("prepare_") for name in vars(Actions) if name.startswith("prepare_")]
    names = [name for name in names if re.search(args.only, name)]
    results = {}
    with support.temporary_installation(database, redis) as site:
        seed_data = support.call_in_installation(
            site, "benchmarks.isolation_seeding.seed_site", _PROBE_ROOMS_PER_ACTION * len(names), args.characters
        )
        port = site.serve().port
        time.sleep(5)  # the workers start
        actions = Actions(site, port, seed_data)
        seats = (chat.DuologueSeat(port, *seat) for seat in seed_data["probe_seats"])
        for name in names:
            probe_seats = [next(seats) for _ in range(2 * _PROBE_ROOMS_PER_ACTION)]
            results[name] = measure_delay(probe_seats, getattr(actions, f"prepare_{name}")())
            print(name, results[name], file=sys.stderr)
    return results


def main():
    args = support.parse_options(
        __doc__,
        characters=1000,  # in each utterance of the full room
        only="",
        no_sqlite=False,
        database=os.environ.get("DATABASE_URL", "postgres://127.0.0.1/postgres"),
        redis=os.environ.get("REDIS_URL", "redis://127.0.0.1"),
    )
    sys.setswitchinterval(0.001)  # the probe shares this process
    setups = {} if args.no_sqlite else {"sqlite": ("", "")}
    setups |= {"postgresql": (args.database, args.redis)} if args.database else {}
    results = {name: measure_actions(*services, args) for name, services in setups.items()}
    max_delay = max(result["delay_ms"] for actions in results.values() for result in actions.values())
    support.print_results({"max_delay_ms": max_delay, **results}, args.json)


if __name__ == "__main__":
    main()
