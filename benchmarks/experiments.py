"""The manual's worked example: does KdConv help a model that had DuConv, and would more of it help?"""

from benchmarks import support
from tests.support.data import PUBLIC_DATA


def run_experiments(model, preset, with_doc):
    from django.utils.module_loading import import_string

    from corpus.models import Release
    from corpus.reports.exports import render_markdown
    from duologue.accounts.access import get_access
    from duologue.accounts.models import User
    from duologue.tracker import Tracker
    from modeling.engine.settings import Settings
    from modeling.experiments.planning import create_experiment, start_planned_runs
    from modeling.experiments.results import compute_experiment_results, get_experiment_runs
    from modeling.experiments.tables import build_experiment_tables

    releases = list(Release.objects.order_by("id"))
    access = get_access(releases[0].project_id, User.objects.create(username="admin", is_site_admin=True))
    tables = {}
    for kind, kind_releases in (("benefit", releases), ("curve", releases[:1])):
        settings = Settings(model, with_doc, preset)
        experiment = create_experiment(
            access=access, kind=kind, releases=kind_releases, settings=settings, seeds=[0, 1, 2], bertscore=False
        )
        start_planned_runs(experiment, Tracker())
        for run in get_experiment_runs(experiment).values():
            import_string(run.job.definition.function)(run.job, Tracker())
        tables[kind] = render_markdown(build_experiment_tables(compute_experiment_results(experiment)))
    return tables


def main():
    args = support.parse_options(__doc__, model="bm25", preset="tiny", with_doc=False)
    with support.temporary_installation() as site:
        for name, path in (("kdconv", "kdconv"), ("duconv", "duconv-more")):
            site.json("corpus", "import", PUBLIC_DATA / path, "--project", name)
            site.json("release", "create", "--project", name, "--held-out-percent", 10, "--out", name)
        tables = support.call_in_installation(
            site, "benchmarks.experiments.run_experiments", args.model, args.preset, args.with_doc
        )
    if args.json:
        support.print_results(tables, args.json)
    else:
        print(*tables.values(), sep="\n")


if __name__ == "__main__":
    main()
