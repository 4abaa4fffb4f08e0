"""Injects faults into the cluster during chats (one in a browser), reviewing, an import and a run.

It kills a web process and the workers, restarts and stalls Redis, restarts PostgreSQL, and fills the storage.
Exit status 1 means that something acknowledged was lost or duplicated, or something did not recover. It needs root,
to mount a small disk.
"""

import asyncio
import random
import shutil
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from playwright.sync_api import expect, sync_playwright

from benchmarks import support
from tests.support.cluster import Cluster
from tests.support.data import encode_json_lines
from tests.support.servers import wait_until
from tests.support.sockets import SimulatedAnnotator

STORAGE_MB = 1000


class RetryingApiClient:
    def __init__(self, cluster, token):
        base_url = f"http://127.0.0.1:{cluster.ports['proxy']}/api/v1/projects/1/"
        self.client = httpx.Client(
            base_url=base_url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=120
        )

    def request(self, method, path, **options):
        """Retries after transport errors and 5xx responses, as a user would."""
        while True:
            with suppress(httpx.TransportError):
                response = self.client.request(method, path, **options)
                if response.status_code < 500:
                    return response
            time.sleep(0.3)

    def get_job(self, job_id):
        return self.request("GET", f"jobs/{job_id}/").json()

    def wait_for_job(self, job_id):
        def get_finished_job():
            job = self.get_job(job_id)
            return job if job["finished_at"] else None

        return wait_until(get_finished_job, 600)


def submit_verdicts(api, dialogue_ids, stop):
    acknowledged = {}
    while dialogue_ids and not stop.wait(0.4):
        dialogue_id = dialogue_ids.pop()
        response = api.request("POST", "verdicts/", json={"dialogue": dialogue_id, "decision": "accept"})
        if response.status_code == 201:
            acknowledged[dialogue_id] = response.json()["id"]
    return acknowledged


def chat_in_a_browser(cluster, seats, stop):
    """Chats in two pages without reloading. Returns the sent texts, once both pages show them all."""
    sent_texts = []
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
        pages = [chromium.new_context().new_page() for _seat in seats]
        for page, (path, session, _speaker) in zip(pages, seats, strict=True):
            page.context.add_cookies([{"name": "duologue_session", "value": session, "url": cluster.url}])
            page.goto(cluster.url + path.removeprefix("/ws"))
        while not stop.wait(1):
            page = pages[len(sent_texts) % 2]
            sent_texts.append(f"浏览器的第{len(sent_texts)}句话")
            page.locator("#draft").fill(sent_texts[-1])
            page.locator("#send").click(timeout=120_000)
            for page in pages:
                expect(page.locator("#talk .bubble")).to_have_text(sent_texts, timeout=120_000)
    return sent_texts


def restart_services(cluster, *names):
    for name in names:
        cluster.kill(name)
    time.sleep(3)
    for name in names:
        cluster.start(name)


def stall_service(cluster, name, seconds):
    """The service keeps its connections open, and answers nothing."""
    cluster.processes[name].send_signal(signal.SIGSTOP)
    threading.Timer(seconds, cluster.processes[name].send_signal, [signal.SIGCONT]).start()


def fill_storage(cluster):
    with suppress(OSError), (cluster.directory / "storage/ballast").open("wb", buffering=0) as filler_file:
        while filler_file.write(bytes(4096)):
            pass


def build_article_upload(count, seed):
    rng = random.Random(seed)
    rows = ({"label": "体育", "text": support.generate_article(rng, "体育", 500)[1]} for _ in range(count))
    return {"files": ("news.jsonl", encode_json_lines(rows))}


def inject_fault_under_load(api, annotators, run_payload, article_files, inject_fault):
    """Calls `inject_fault` while a new run trains and a new import is running, and waits for both to finish."""
    job_ids = {"run": api.request("POST", "runs/", json=run_payload).json()["job"]}
    wait_until(lambda: api.get_job(job_ids["run"])["stage"] == "Training", 180)
    job_ids["import"] = api.request("POST", "imports/articles/", files=article_files).json()["id"]
    wait_until(lambda: api.get_job(job_ids["import"])["state"] == "running", 180)
    time.sleep(1)
    were_running = all(api.get_job(job_id)["state"] == "running" for job_id in job_ids.values())
    inject_fault()
    start_time = time.monotonic()
    initial_counts = {annotator: len(annotator.received_events) for annotator in annotators}
    wait_until(
        lambda: all(len(annotator.received_events) > count + 1 for annotator, count in initial_counts.items()), 120
    )
    recovery_seconds = round(time.monotonic() - start_time, 1)
    outcome = {"jobs_were_running": were_running, "every_room_moved_twice_after_s": recovery_seconds}
    for name, job_id in job_ids.items():
        job = api.wait_for_job(job_id)
        outcome[name] = job["error"] or job["state"]
    return outcome


def inject_faults(cluster, api, annotators, run_payload, article_count):
    faults = {
        "web process killed": lambda: restart_services(cluster, "web-1"),
        "workers killed": lambda: restart_services(cluster, "worker-default", "worker-runs"),
        "Redis restarted": lambda: restart_services(cluster, "redis"),
        "Redis stalled for a minute": lambda: stall_service(cluster, "redis", 60),
        "PostgreSQL restarted": lambda: restart_services(cluster, "postgres"),
        "storage filled": lambda: fill_storage(cluster),
    }
    outcomes = {}
    for name, inject_fault in faults.items():
        outcomes[name] = inject_fault_under_load(
            api, annotators, run_payload, build_article_upload(article_count, name), inject_fault
        )
        print(name, outcomes[name], file=sys.stderr)
    full_storage_response = api.request("POST", "imports/articles/", files=build_article_upload(100, "refused"))
    (cluster.directory / "storage/ballast").unlink()
    wait_until(lambda: api.request("POST", "imports/corpus/", files=build_article_upload(1, "trial")).is_success, 300)
    last_run_id = api.request("GET", "runs/").json()["results"][-1]["id"]
    resumed_job = api.wait_for_job(api.request("POST", f"runs/{last_run_id}/resume/").json()["job"])
    return outcomes, full_storage_response, resumed_job


def main():
    args = support.parse_options(__doc__, pairs=100, every=2.0, articles=6000)
    stop = threading.Event()
    with Cluster(storage_mb=STORAGE_MB) as cluster, ThreadPoolExecutor() as executor:
        corpus = support.write_corpus(cluster.directory / "corpus.jsonl", 400)
        seed_data = support.call_in_installation(
            cluster, "benchmarks.seeding.seed_release_and_review_queue", str(corpus), 900
        )
        seats = support.call_in_installation(cluster, "benchmarks.seeding.open_rooms", args.pairs + 1)
        socket_seats, browser_seats = seats[:-2], seats[-2:]
        api = RetryingApiClient(cluster, seed_data["token"])
        annotators = [SimulatedAnnotator(*seat, interval_seconds=args.every) for seat in socket_seats]

        async def run_chats():
            port = cluster.ports["proxy"]
            await asyncio.gather(*(annotator.chat(port, until=stop.is_set) for annotator in annotators))

        chat_future = executor.submit(asyncio.run, run_chats())
        browser_future = executor.submit(chat_in_a_browser, cluster, browser_seats, stop)
        review_future = executor.submit(
            submit_verdicts, RetryingApiClient(cluster, seed_data["token"]), seed_data["pending"], stop
        )
        try:
            run_payload = {"release": seed_data["release"], "model": "gru", "preset": "tiny", "bertscore": False}
            outcomes, full_storage_response, resumed_job = inject_faults(
                cluster, api, annotators, run_payload, args.articles
            )
        finally:
            stop.set()
        chat_future.result()
        browser_texts = browser_future.result()
        verdicts = review_future.result()
        stored = support.call_in_installation(cluster, "benchmarks.seeding.read_stored_data")

    texts_by_room = stored["utterances"]
    browser_room_path = browser_seats[0][0]
    verdict_counts = Counter(dialogue_id for dialogue_id, _verdict in stored["verdicts"])
    imported_count = stored["articles"] - seed_data["articles"] - (args.pairs + 1)
    run_outcomes = [outcome["run"] for outcome in outcomes.values()]
    import_outcomes = [outcome["import"] for outcome in outcomes.values()]
    checks = {
        "no_message_lost": all(
            texts_by_room[annotator.path][: len(annotator.utterance_texts)] == annotator.utterance_texts
            for annotator in annotators
        ),
        "no_message_doubled": all(len(set(texts)) == len(texts) for texts in texts_by_room.values()),
        "browser_recovered": texts_by_room[browser_room_path] == browser_texts,
        "no_verdict_lost": set(verdicts.items()) <= set(map(tuple, stored["verdicts"])),
        "no_verdict_doubled": set(verdict_counts.values()) == {1},
        "no_article_lost_or_doubled": imported_count == len(outcomes) * args.articles,
        "jobs_finished": {*run_outcomes[:-1], *import_outcomes} == {"done"},
        "full_storage_is_named": (
            full_storage_response.status_code == 400
            and "storage" in full_storage_response.text
            and "storage" in run_outcomes[-1]
        ),
        "run_resumed_once_there_was_room": resumed_job["state"] == "done",
    }
    results = {
        "checks": checks,
        "messages": sum(map(len, texts_by_room.values())),
        "messages_in_the_browser": len(browser_texts),
        "verdicts": len(verdicts),
        "faults": outcomes,
    }
    support.print_results(results, args.json)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
