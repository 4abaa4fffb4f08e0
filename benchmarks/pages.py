"""Times the pages, API lists and commands in a large project: pages as the 95th percentile over HTTP, in ms."""

import random
import re
import sys
import time
from urllib.parse import quote

import httpx

from benchmarks import support
from tests.support.servers import wait_until

API_PATHS = """people/ articles/ articles/?status=accepted rooms/ dialogues/ dialogues/?state=returned verdicts/
    annotators/
    reports/counts/ reports/corpus/ releases/ runs/ runs/workers/ leaderboards/{release}/ studies/
    settings/ links/ participants/ studies/{closed}/results/ jobs/ dialogues/?search={rare} dialogues/?search={common}
    dialogues/?search={drawn} articles/?search={rare}"""
PATHS_BY_ROLE = {
    "admin": """/projects/ /account/ /api/ /metrics overview/ review/quality/ review/batches/{batch}/ settings/review/
        dialogues/ dialogues/?state=accepted&page=2000 dialogues/?search={rare} dialogues/?search={common}
        dialogues/?search={commonest} dialogues/?search={phrase} dialogues/?search={drawn} articles/?search={commonest}
        dialogues/?search={common}&since=2020-01-01 dialogues/?topic=sports&since=2020-01-01&page=500
        articles/?search={drawn} report/dialogues/?release=1
        dialogues/{dialogue}/ annotators/ annotators/{user}/ statement/ statement/?start=2000-01-01&csv= audit/
        audit/?action=verdict&page=2000 people/ people/{user}/remove/ deliveries/import/ rooms/ rooms/{room}/
        settings/rules/ settings/guidelines/ articles/ articles/?search={rare} articles/{article}/
        articles/{article}/withdraw/ articles/label/ articles/filter/ articles/import/ report/ report/?release=1
        settings/ settings/protocol/ settings/crowd/ settings/rate/ settings/rates/ crowd/ report/?group_by=writer
        report/?group_by=team dialogues/?flag=any dialogues/?flag=none experiments/
        report/dialogues/ report/compare/?paper releases/ runs/ jobs/ jobs/{job}/ leaderboard/ replies/?page=900
        releases/{release}/upload/ runs/{run}/chat/ studies/ studies/{study}/ studies/{closed}/ """
    + " ".join(f"/api/v1/projects/{{project}}/{path}" for path in API_PATHS.split()),
    "reviewer": "review/ rate/ rate/{study}/",
    "lead": "annotators/ dialogues/ dialogues/?search={drawn} statement/?start=2000-01-01",
    "annotator": """work/ guidelines/ dialogues/ dialogues/?search={common} dialogues/{returned}/rework/
        annotators/{user}/""",
}
SEARCH_TERMS = {"rare": "企鹅", "common": "电影", "commonest": "的", "phrase": "你知道这部电影的导演是谁吗"}


def generate_search_query(rng):
    """Returns a URL-quoted query of one to three substrings of a random utterance, each of up to ten characters."""
    utterance = rng.choice(support.load_utterances())
    terms = []
    for _ in range(rng.choice([1, 1, 2, 3])):
        start = rng.randrange(len(utterance))
        terms.append(utterance[start : start + rng.randint(1, 10)])
    return quote(" ".join(terms))


def measure_p95_ms(send_request, sample_count):
    wait_until(lambda: send_request().status_code != 202, 300)
    durations = []
    for _ in range(sample_count):
        start_time = time.perf_counter()
        response = send_request()
        assert response.status_code == 200, response.url
        durations.append(time.perf_counter() - start_time)
    return round(1000 * support.compute_percentile(durations, 0.94))  # the second slowest of 20 samples


def build_verdict_request(client):
    """Returns a function that accepts the current dialogue and loads the next one."""
    page = client.get("review/")

    def accept_dialogue():
        nonlocal page
        form = dict(re.findall(r'name="(csrfmiddlewaretoken|review_round)" value="(\w+)"', page.text))
        previous_url = page.url
        page = client.post(page.url, data=form | {"decision": "accept"})
        assert page.url != previous_url
        return page

    return accept_dialogue


def time_pages(port, seed_data, sample_count):
    results = {}
    rng = random.Random(0)
    for role, paths in PATHS_BY_ROLE.items():
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{port}/p/{seed_data['ids']['project']}/",
            headers={"Authorization": f"Bearer {seed_data['token']}"},
            cookies={"duologue_session": seed_data["sessions"][role]},
            follow_redirects=True,
            trust_env=False,
            timeout=60,
        )
        for path in paths.split():

            def send_request(client=client, path=path):
                url = path.format(**seed_data["ids"], **SEARCH_TERMS, drawn=generate_search_query(rng))
                return client.get(client.base_url.join(url))

            results[f"{role} {path}"] = measure_p95_ms(
                send_request, 10 * sample_count if "{drawn}" in path else sample_count
            )
        if role == "reviewer":
            results["reviewer verdict and next dialogue"] = measure_p95_ms(build_verdict_request(client), sample_count)
    return dict(sorted(results.items(), key=lambda entry: -entry[1]))


def main():
    args = support.parse_options(__doc__, dialogues=200_000, times=20, database="")
    commands = {}
    with (
        support.temporary_installation(args.database) as site,
        support.temporary_installation(args.database) as empty_site,
    ):

        def time_command(name, *arguments, target_site=site):
            command = [*target_site.command, *name.split(), *arguments]
            commands[name] = support.measure_command(command, target_site.environment)[0]
            print(name, commands[name], file=sys.stderr)

        release = site.home / "release"
        corpus = support.write_corpus(site.home / "corpus.jsonl", args.dialogues)
        time_command("--help")
        time_command("corpus import", corpus)
        seed_data = support.call_in_installation(site, "benchmarks.seeding.seed_annotation_history")
        commands["indexing for search"] = support.call_in_installation(site, "benchmarks.seeding.build_search_index")
        support.call_in_installation(site, "benchmarks.seeding.vacuum_database")
        time_command("corpus report")
        time_command("release create", "--out", release)
        time_command("release export --format chat", release, "--out", site.home / "chat")
        time_command("articles list", "--json")
        time_command("imports list")
        time_command("project export")
        time_command("login-link", "annotator1")
        for seed in "12":
            time_command(
                "benchmark run --model random --no-bertscore", release, "--seed", seed, "--out", site.home / seed
            )
        time_command("benchmark compare", site.home / "1", site.home / "2")
        time_command("benchmark contexts", release)
        time_command("backup", site.home / "backup.zip")
        seed_data["ids"] |= support.call_in_installation(
            site, "benchmarks.seeding.seed_runs_and_studies", str(site.home / "1")
        )
        site.environment["DUOLOGUE_METRICS_TOKEN"] = seed_data["token"]
        server = site.serve()
        pages = time_pages(server.port, seed_data, args.times)
        server.kill()
        # Restore last, since it causes background work in PostgreSQL.
        time_command("restore", site.home / "backup.zip", target_site=empty_site)
    support.print_results({"slowest_ms": max(pages.values()), "p95_ms": pages, "commands": commands}, args.json)


if __name__ == "__main__":
    main()
