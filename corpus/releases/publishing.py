"""Uploads release directories to a dataset repository of Hugging Face's hub, in one commit."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from django.conf import settings
from django.utils.text import slugify
from django.utils.translation import gettext as _

from corpus.availability import get_excluded_dialogues
from corpus.formats.native import MANIFEST_FILE_NAME
from corpus.models import DatasetCard, Release, Revision
from corpus.releases import directories
from corpus.releases.cards import Card, build_card, merge_cards, parse_card
from corpus.releases.directories import CARD_FILE_NAME, CHECKSUMS_FILE_NAME
from duologue.errors import BadInput
from duologue.option_names import format_option

if TYPE_CHECKING:
    from huggingface_hub import HfApi

REPO_ID_PATTERN = r"^\w[\w.-]{0,95}(/\w[\w.-]{0,95})?$"

_TIMEOUT_SECONDS = 60


def get_config_name(name: str) -> str:
    return slugify(name, allow_unicode=True) or "release"


def check_not_withdrawn(release: Release) -> None:
    """Someone who withdraws their dialogues is told that no later publication has them."""
    withdrawn_ids = Revision.objects.filter(dialogue__in=get_excluded_dialogues(release.project_id)).values_list(
        "id", flat=True
    )
    if count := int(np.isin(list(withdrawn_ids), np.frombuffer(release.revision_ids, "<i8")).sum()):
        message = _("Dialogues of release %(number)s that have since been withdrawn: %(count)s. Publish a new release.")
        raise BadInput(message % {"number": release.number, "count": count})


def _collect_files(directory: Path, sections: DatasetCard | None) -> tuple[Card, dict[str, Path | bytes]]:
    """Only what SHA256SUMS lists is published. The card may have been edited, and a 0.1.0 release has none."""
    manifest = directories.read_manifest(directory)
    checksums = directories.read_checksums(directory)
    checksums.pop(CARD_FILE_NAME, None)
    directories.verify_files(directory, checksums)
    for release in Release.objects.defer("revision_ids", "report"):
        if release.manifest["sha256"] == manifest["sha256"]:  # a release that was made elsewhere has no row
            check_not_withdrawn(release)
    card_path = directory / CARD_FILE_NAME
    if sections is None and card_path.exists():
        card = parse_card(card_path.read_bytes(), str(card_path))
    else:
        card = build_card(manifest, checksums, sections or DatasetCard())
    card_checksum = {CARD_FILE_NAME: hashlib.sha256(card.render()).hexdigest()}
    return card, {
        **{name: directory / name for name in checksums},
        CARD_FILE_NAME: card.render(),
        CHECKSUMS_FILE_NAME: directories.format_checksums(checksums | card_checksum),
    }


def _read_remote_cards(api: HfApi, repo_id: str, revision: str | None, file_names: list[str]) -> dict[str, Card]:
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

    names = [name.partition("/")[0] for name in file_names if name.partition("/")[2] == MANIFEST_FILE_NAME]
    if not names and set(file_names) - {".gitattributes"}:
        raise BadInput(
            _("%(name)s holds other files, whose card would be replaced. Use a new repository.") % {"name": repo_id}
        )
    cards = {}
    for name in names:
        url = hf_hub_url(
            repo_id, f"{name}/{CARD_FILE_NAME}", repo_type="dataset", revision=revision, endpoint=api.endpoint
        )
        response = get_session().get(url, headers=build_hf_headers(token=api.token), timeout=_TIMEOUT_SECONDS)
        hf_raise_for_status(response)
        cards[name] = parse_card(response.content, url)
    return cards


def _commit_files(
    api: HfApi, repo_id: str, cards: dict[str, Card], files: dict[str, Path | bytes], is_public: bool
) -> dict[str, Any]:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    url = api.create_repo(repo_id, repo_type="dataset", private=not is_public, exist_ok=True)
    repo_id = url.repo_id
    repository = api.dataset_info(repo_id)
    if not (repository.private or is_public):
        message = _("%(name)s exists and is public. Confirm that with %(option)s, or use another name.")
        raise BadInput(message % {"name": repo_id, "option": format_option("--public", _("Anyone may download it"))})
    if repository.private and is_public:  # that would also open its other configs and its history
        raise BadInput(
            _("%(name)s exists and is private. Make it public in its settings on the hub.") % {"name": repo_id}
        )
    remote_names = [sibling.rfilename for sibling in repository.siblings or ()]
    card = merge_cards(_read_remote_cards(api, repo_id, repository.sha, remote_names) | cards)
    stale_names = [name for name in remote_names if name.partition("/")[0] in cards and name not in files]
    operations: list[Any] = [
        *map(CommitOperationDelete, stale_names),
        *(CommitOperationAdd(name, content) for name, content in (files | {CARD_FILE_NAME: card.render()}).items()),
    ]
    message = f"Publish {', '.join(cards)}"
    api.create_commit(repo_id, operations, commit_message=message, repo_type="dataset", parent_commit=repository.sha)
    configs = [config["config_name"] for config in card.header["configs"]]
    return {
        "repo_id": repo_id,
        "url": f"{api.endpoint}/datasets/{repo_id}",
        "private": repository.private,
        "configs": configs,
    }


def publish_releases(
    directories_by_config: Mapping[str, Path],
    *,
    repo_id: str,
    is_public: bool = False,
    sections: DatasetCard | None = None,
) -> dict[str, Any]:
    """Replaces configs of the same names, and keeps the others. `sections` replace those of each release's card."""
    from huggingface_hub import HfApi, get_token
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import disable_progress_bars, httpx

    cards = {}
    files: dict[str, Path | bytes] = {}
    for config, directory in directories_by_config.items():
        cards[config], release_files = _collect_files(directory, sections)
        files |= {f"{config}/{name}": content for name, content in release_files.items()}
    if not (token := get_token()):
        raise BadInput(_("Publishing needs a Hugging Face token with write access in the variable HF_TOKEN."))
    disable_progress_bars()
    try:
        # Not HF_ENDPOINT, which often names a third party's download mirror.
        return _commit_files(HfApi(settings.HUB_URL, token=token), repo_id, cards, files, is_public)
    except (HfHubHTTPError, httpx.HTTPError, ValueError) as error:
        cause = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0]
        raise BadInput(
            _("%(hub)s did not take the release: %(cause)s") % {"hub": settings.HUB_URL, "cause": cause}
        ) from error
