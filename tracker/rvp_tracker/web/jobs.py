"""A project's jobs, and one job. Logs, metrics and files are for its scripts to ask of a gateway."""

from functools import partial
from heapq import nlargest
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from rvp_protocol import api
from rvp_protocol.errors import BadInput
from rvp_protocol.ids import origin_of
from rvp_tracker.api.routes import JobName
from rvp_tracker.core.vouchers.state import VoucherJob
from rvp_tracker.services import checkpoints, configuration, jobs, progress, tasks
from rvp_tracker.services.vouchers import jobs as voucher_jobs
from rvp_tracker.web import stage_graph
from rvp_tracker.web.access import Reader, Runner

router = APIRouter()

JOBS_SHOWN = 25
TASKS_SHOWN = 50
NODES_SHOWN = 10


@router.get("/jobs")
async def list_jobs(
    page: Reader,
    show: Literal["all", "unfinished"] = "all",
    cursor: Annotated[str, Query(pattern=r"^[0-9]{0,18}$")] = "",
) -> Response:
    asked = page.shell, page.project, int(cursor) if cursor else None, JOBS_SHOWN
    found = await jobs.list_jobs(*asked) if show == "all" else jobs.list_unfinished(*asked)
    return page.render(
        "jobs/list.html", found=found, show=show, cost_of=partial(jobs.cost_so_far, page.shell)
    )


@router.get("/jobs/compare")
async def compare(page: Reader) -> Response:
    if len(names := page.request.query_params.getlist("job")) != 2:
        raise BadInput("A comparison takes two jobs. Tick two in the list of jobs.")
    pair = [await jobs.status_with_all_nodes(page.shell, page.project, name) for name in names]
    pair.sort(key=lambda each: each.submitted)
    return page.render("jobs/compare.html", pair=pair, cost_of=partial(jobs.cost_so_far, page.shell))


def _show_elsewhere(page: Reader, job: VoucherJob, name: str) -> Response:
    if job.id != name:
        return page.redirect(f"/jobs/{job.id}")
    summary = voucher_jobs.summary(job, page.shell.config.currency)
    return page.render(
        "jobs/elsewhere.html", job=summary, voucher=job.voucher, region=origin_of(job.id).region
    )


@router.get("/jobs/{job}")
async def show_job(page: Reader, job: JobName) -> Response:
    try:
        status = await jobs.status_with_all_nodes(page.shell, page.project, job)
    except voucher_jobs.JobElsewhere as elsewhere:
        return _show_elsewhere(page, elsewhere.job, job)
    if status.id != job:  # `last` may be another job at the next refresh.
        return page.redirect(f"/jobs/{status.id}")
    found = await progress.read(page.shell, page.project, job)
    return page.render(
        "jobs/job.html",
        job=status,
        cost_of=partial(jobs.cost_so_far, page.shell),
        progress=found,
        graph=stage_graph.lay_out([each.spec for each in found.stages]),
        stage_names={"": "All"} | {stage.name: stage.name for stage in status.stages},
        nodes=nlargest(NODES_SHOWN, status.nodes, key=lambda each: each.run_s),
    )


@router.get("/jobs/{job}/tasks")
async def list_tasks(
    page: Reader,
    job: JobName,
    show: api.State | Literal["all", "retried"] = "all",
    cursor: Annotated[str | None, Query(pattern=tasks.CURSOR_PATTERN)] = None,
) -> Response:
    status = await jobs.status(page.shell, page.project, job)
    state = show if isinstance(show, api.State) else None
    found = await page.shell.read(
        tasks.list_tasks,
        page.project,
        status.id,
        state,
        cursor,
        limit=TASKS_SHOWN,
        only_retried=show == "retried",
    )
    return page.render("jobs/tasks.html", job=status, found=found, show=show)


@router.get("/jobs/{job}/settings")
async def show_settings(page: Reader, job: JobName) -> Response:
    status = await jobs.status(page.shell, page.project, job)
    found = await configuration.read(page.shell, page.project, status.id)
    return page.render("jobs/settings.html", job=status, configuration=found, as_typed=configuration.as_typed)


@router.post("/jobs/{job}/cancel")
async def cancel(page: Runner, job: JobName) -> Response:
    status = await jobs.cancel(page.shell, page.project, job)
    if status.state is not api.State.CANCELLED:
        return page.redirect(flash="It had already ended.")
    return page.redirect(flash="The rental has ended." if status.rental else "The job is cancelled.")


@router.post("/jobs/{job}/resume")
async def resume(page: Runner, job: JobName) -> Response:
    await checkpoints.resume(page.shell, page.project, job, page.form.into(api.Resumption))
    return page.redirect(flash="The job goes on.")
