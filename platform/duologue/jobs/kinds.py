"""The registry of job kinds. An app registers its kinds in its `jobs` module and implements them in `tasks`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

QUEUES = ("default", "gpu", "chat")
MODEL_SPEAKER_QUEUE = "chat"  # its workers also speak for the models in rooms


@dataclass(frozen=True)
class JobKind:
    app: str
    name: str
    label: StrOrPromise
    queue: str = "default"
    packages: tuple[str, ...] = ()  # optional packages that some of these jobs need; workers report theirs
    has_details: bool = False
    section: str = "overview"  # the menu entry to highlight on the job's page
    is_listed: bool = True
    preview_route: str = ""  # of an import; it takes the `upload_id` parameter
    subject: str = ""  # a one-to-one relation of Job, whose `title` is that of the job

    @property
    def function(self) -> str:
        """The import path of `(job, tracker) -> result`. It must be idempotent: it may run again after a crash."""
        return f"{self.app}.tasks.{self.name}"

    @property
    def result_template(self) -> str:
        return f"{self.app}/results/{self.name}.html"

    @property
    def details_template(self) -> str:
        """The template that is rendered in every job state."""
        return f"{self.app}/details/{self.name}.html"


JOB_KINDS: dict[str, JobKind] = {}


def register_job_kind(app: str, name: str, label: StrOrPromise, **options: Any) -> JobKind:
    JOB_KINDS[name] = JobKind(app, name, label, **options)
    return JOB_KINDS[name]
