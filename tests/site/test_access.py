"""Requests every route as each kind of user. A new route fails here until its allowed users are listed."""

from copy import deepcopy

import pytest
from django.db import transaction
from django.test import Client
from websockets.exceptions import ConnectionClosed

from duologue.accounts.credentials import issue_token
from duologue.site.asgi import socket_routes
from tests.support.projects import create_client, create_member
from tests.support.site import build_route_url, iter_routes, populate_project
from tests.support.sockets import SocketClient as Socket

ADMIN = {"admin"}
REVIEWERS = {"admin", "reviewer"}
MEMBERS = {
    "admin",
    "reviewer",
    "lead",
    "first",
    "third",
    "guest",  # came through a join link
    "rival",  # leads another team
}  # `first` wrote the dialogue and sits in the room; `third` is in the lead's team
SIGNED_IN = MEMBERS | {"outsider"}
ANYONE = SIGNED_IN | {"anonymous"}

ALLOWED_USERS_BY_ROUTE = {
    name: usernames
    for usernames, names in [
        (
            ANYONE,
            "join resume health set_language accounts:sign_in accounts:sign_out accounts:link api:docs api:schema",
        ),
        (
            SIGNED_IN,
            "home accounts:account accounts:password accounts:revoke_token accounts:projects api:projects-list",
        ),
        (
            MEMBERS,
            "project modeling:to_rate annotation:guidelines corpus:dialogues api:projects-detail api:dialogues-list api:citations-list api:grounding-list",
        ),
        ({"first", "third", "guest"}, "annotation:work"),
        ({"guest"}, "participation own_data withdraw_own_data"),
        ({"admin", "first"}, "annotation:room"),
        ({"admin", "third"}, "modeling:rate"),  # the study's raters
        ({"first"}, "annotation:rework annotation:questionnaire"),
        (MEMBERS - {"reviewer"}, "annotation:annotators annotation:statement api:annotators-list"),
        (set(), "metrics"),  # it requires DUOLOGUE_METRICS_TOKEN
        (
            set(),
            "jobs:webhooks api:webhooks-list api:webhooks-detail corpus:publish api:releases-publish modeling:model_raters api:studies-model-raters",
        ),  # only site admins
        (
            {"admin", "lead", "rival"},
            """accounts:people accounts:confirm_roster accounts:reissue_unused_links annotation:deliveries annotation:returned api:people-list
            api:deliveries-list api:jobs-list api:deliveries-articles api:authors-list""",
        ),
        ({"admin", "lead", "third"}, "annotation:annotator"),
        (
            {"admin", "lead"},
            "accounts:rename accounts:set_roles accounts:reissue_link annotation:failures annotation:reserved_articles api:people-detail api:people-link",
        ),
        (
            REVIEWERS | {"first"},
            "annotation:dialogue annotation:citations api:dialogues-detail api:dialogues-grounding",
        ),
        (
            REVIEWERS,
            "api:flags-list annotation:mask api:masks-list annotation:review annotation:reopen annotation:clear_flag api:verdicts-list api:verdicts-detail api:verdicts-claim api:verdicts-reopen",
        ),
        (
            ADMIN,
            """crowd join_link link_action qr_code participants payments crowd_settings team_rates api:links-list
            api:links-detail api:links-funnel api:links-payments api:participants-list api:participants-detail
            api:participants-approval overview settings export_settings protocol api:settings-list remove api:removals-list accounts:suspend accounts:audit annotation:withdraw annotation:reassign annotation:quality
            annotation:batch annotation:review_settings annotation:reopen_work
            corpus:articles corpus:article corpus:label corpus:decide corpus:upload corpus:preview corpus:filter
            corpus:report corpus:ranking corpus:compare api:reports-corpus api:releases-report
            corpus:apply_filter corpus:releases corpus:download annotation:rooms annotation:close_room annotation:rules
            annotation:rate
            annotation:edit_guidelines modeling:runs modeling:download jobs:jobs jobs:job jobs:progress jobs:cancel
            api:imports-articles api:imports-corpus api:imports-list api:imports-undo api:articles-decide-held api:filter-list
            corpus:preview_corpus corpus:undo_import annotation:preview_delivery
            api:articles-list api:articles-detail api:articles-decide api:rooms-list api:rooms-detail api:rooms-close
            api:reports-counts api:releases-list api:releases-detail api:releases-download api:runs-list
            api:runs-detail api:runs-table api:runs-resume api:runs-download api:runs-workers modeling:resume
            modeling:archive modeling:cancel_runs api:runs-archive api:runs-cancel
            api:jobs-detail api:jobs-cancel modeling:chat modeling:leaderboard modeling:replies modeling:contexts
            modeling:upload modeling:studies modeling:study modeling:close_study modeling:ratings
            api:leaderboards-detail api:leaderboards-contexts api:leaderboards-replies
            api:leaderboards-update-settings api:studies-list
            annotation:waive annotation:gold annotation:selection annotation:reservations corpus:card corpus:export
            modeling:export modeling:groups api:runs-groups api:exports-list api:exports-detail api:card-list
            api:reservations-list api:reservations-cancel api:scans-list api:waivers-list api:gold-list api:subsets-list
            api:subsets-detail api:selection-tag api:selection-reopen api:selection-export
            modeling:comparison modeling:experiments modeling:experiment modeling:resume_experiment api:experiments-list
            api:experiments-detail api:experiments-results api:leaderboards-comparison api:studies-sample-size
            api:studies-detail api:studies-close api:studies-results api:studies-ratings""",
        ),
    ]
    for name in names.split()
}

ALLOWED_USERS_BY_SOCKET = {
    "ws/p/<id:project_id>/lobby/": {"first", "third", "guest"},
    "ws/p/<id:project_id>/rooms/<id:room_id>/": {"admin", "first"},
}


def is_request_allowed(client, url):
    cookies = deepcopy(client.cookies)  # a route may sign the user out
    with transaction.atomic():
        response = client.get(url)
        if response.status_code == 405:
            response = client.post(url)
        transaction.set_rollback(True)
    client.cookies = cookies
    assert response.status_code < 500
    return response.status_code not in (401, 403, 404) and "/sign-in/?next" not in response.get("Location", "")


def test_every_route_allows_exactly_the_expected_users(cast):
    seeded = populate_project(cast)
    cast.rival = create_member(cast.project, "rival", "lead", team="南区")
    clients = {"anonymous": Client()}
    for name in SIGNED_IN:
        clients[name] = create_client(getattr(cast, name))
        clients[name].defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(user=getattr(cast, name), name='t')}"
    allowed_users = {}
    for name, parameters in iter_routes():
        url = build_route_url(name, parameters, seeded)
        allowed_users[name] = (
            ANYONE
            if name == "accounts:sign_out"
            else {username for username in clients if is_request_allowed(clients[username], url)}
        )
    assert allowed_users == ALLOWED_USERS_BY_ROUTE

    # An admin of another project cannot access these objects through that project's URLs.
    for name, parameters in iter_routes():
        if "project_id" in parameters and len(parameters) > 1:
            url = build_route_url(name, parameters, seeded).replace(f"/{cast.project.pk}/", f"/{cast.elsewhere.pk}/", 1)
            assert not is_request_allowed(clients["outsider"], url), name


@pytest.mark.slow
def test_every_socket_allows_exactly_the_expected_users(live, cast):
    seeded = populate_project(cast)
    cast.rival = create_member(cast.project, "rival", "lead", team="南区")
    server = live.serve("--no-workers")

    def is_connection_accepted(pattern, username, project=cast.project):
        path = "/" + pattern.replace("<id:project_id>", str(project.pk)).replace("<id:room_id>", str(seeded.room.pk))
        try:
            return bool(Socket(server, path, getattr(cast, username, None)).socket.recv(15))
        except ConnectionClosed as error:
            assert error.rcvd.code == 4403
            return False

    patterns = [str(route.pattern) for route in socket_routes[:-1]]  # the last route rejects unknown paths
    assert {
        pattern: {username for username in ANYONE if is_connection_accepted(pattern, username)} for pattern in patterns
    } == ALLOWED_USERS_BY_SOCKET
    assert not is_connection_accepted(patterns[1], "outsider", cast.elsewhere)


def test_annotators_list_only_their_own_dialogues_and_cannot_review_or_create_projects(cast):
    seeded = populate_project(cast)
    url = f"/p/{cast.project.pk}/dialogues/"
    assert [len(create_client(user).get(url).context["page"]) for user in (cast.first, cast.third)] == [2, 0]
    create_client(cast.first).post(f"{url}{seeded.dialogue.pk}/", {"decision": "accept", "review_round": 1})
    assert not seeded.dialogue.revision.verdicts.exists()
    assert create_client(cast.admin).post("/projects/", {"name": "mine", "language": "zh"}).status_code == 403


def test_home_redirects_each_role_to_its_next_task(cast):
    landing_paths = [
        create_client(user).get("/", follow=True).request["PATH_INFO"]
        for user in (cast.admin, cast.reviewer, cast.first)
    ]
    assert landing_paths == [f"/p/{cast.project.pk}/{page}/" for page in ("overview", "review", "work")]
