"""`fairpair report` and `fairpair export`: a stored run, shown or sent again."""

from fairpair.cli.run import Required, check_required


def report(
    run: str,
    /,
    *,
    rescore: bool = False,
    json: bool = False,
    require: Required = None,
    link: bool = False,
) -> int:
    """Show a stored run's result.

    Args:
        run: The run folder's path or S3 URL.
        rescore: Score the stored events again, with no model call, and keep the earlier result.
        json: Print summary.json and nothing else.
        require: Exit 5 unless the decision of every comparison is this.
        link: Print a link to report.html and nothing else. In a private bucket it works for 7 days.
    """
    from fairpair.cli.console import notes, show_summary
    from fairpair.cli.stored_run import stored_run
    from fairpair.store.explanations import stored_explanations
    from fairpair.store.run_folder import REPORT

    with notes():
        folder = stored_run(run)
        if rescore:
            from fairpair.runs import publish

            publish.rescore(folder)
    summary = folder.finished_summary()
    if link:
        from fairpair.store.links import link_to

        print(link_to(folder.folder, REPORT).url)
        return check_required(summary, require)
    explanations = [] if json else stored_explanations(folder)
    return show_summary(summary, json, explanations) or check_required(summary, require)


def export(
    run: str, /, *, langfuse: bool = False, otlp: str | None = None, atif: str | None = None
) -> int:
    """Send a stored run's traces, or write them as files. Doing so again makes no duplicates.

    Args:
        run: The run folder's path or S3 URL.
        langfuse: Send them to the Langfuse that the LANGFUSE_* variables name.
        otlp: Send them to this OTLP/HTTP endpoint. With no flag, the cohort's export table
            decides.
        atif: Write an ATIF trajectory for each episode into this folder or S3 URL.
    """
    from pydantic import ValidationError

    from fairpair.analysis.score import with_controls
    from fairpair.cli.console import notes
    from fairpair.cli.stored_run import stored_run
    from fairpair.runs import publish
    from fairpair.runs.preflight import user_classes
    from fairpair.runs.tally import Tally
    from fairpair.spec.cohort import Export
    from fairpair.system.errors import BadInput

    with notes():
        folder = stored_run(run)
        summary, manifest = folder.finished_summary(), folder.manifest()
        try:
            target = Export(langfuse=langfuse, otlp=otlp)
        except ValidationError:
            raise BadInput(f"--otlp {otlp}: write a whole URL, starting with http.") from None
        if target != Export() or atif:
            manifest.cohort = manifest.cohort.model_copy(update={"export": target})
        if manifest.cohort.export == Export() and not atif:
            raise BadInput(
                f"{run} has no [export] table. Add --langfuse, --otlp URL or --atif FOLDER."
            )
        tally = Tally()
        tally.read(folder, user_classes(manifest.cohort))
        scores = with_controls(tally.scores())
        if atif:
            print(f"Trajectories written to {publish.write_atif(folder, summary, scores, atif)}")
        sent = publish.export(folder, manifest, summary, scores)
    return 0 if sent else 1
