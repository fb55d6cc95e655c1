"""The order in which jobs are claimed."""

from concurrent.futures import ThreadPoolExecutor

from kinfill.services.jobs.kind import FanOut


def submit_jobs(jobs, project, count=1):
    return [jobs.submit_job("store_result", project) for _ in range(count)]


def submit_parts(jobs, project, count):
    claim = jobs.claim_job(jobs.submit_job("split_job", project))
    jobs.complete_job(claim, FanOut("store_result", [{}] * count))


def run_jobs(jobs, count):
    """The projects of the next jobs: a capital for a whole job, and lower case for a part."""
    order = ""
    for _ in range(count):
        claim = jobs.claim_next_job()
        jobs.complete_job(claim, lambda session: None)
        project = jobs.get_job(claim.job_id).project_id
        order += project if claim.parent_id else project.upper()
    return order


def test_projects_take_turns(jobs):
    submit_jobs(jobs, "a", 5)
    assert run_jobs(jobs, 1) == "A"
    submit_jobs(jobs, "b", 2)
    submit_jobs(jobs, "c")
    assert run_jobs(jobs, 7) == "BCABAAA"


def test_a_whole_job_waits_for_one_part_even_if_its_project_has_just_run(jobs):
    for project in "ab":
        submit_parts(jobs, project, 5)
    order = ""
    for project in "ccab":
        order += run_jobs(jobs, 1)
        submit_jobs(jobs, project)
        order += run_jobs(jobs, 1)
    assert order == "aCbCaAbB"


def test_whole_jobs_do_not_starve_the_parts_of_another_project(jobs):
    submit_parts(jobs, "a", 3)
    submit_jobs(jobs, "b", 4)
    assert run_jobs(jobs, 7) == "BaBaBaB"


def test_a_free_worker_goes_to_the_project_with_the_fewest(jobs):
    submit_jobs(jobs, "a", 3)
    jobs.claim_next_job()  # it keeps running
    submit_jobs(jobs, "b", 3)
    assert run_jobs(jobs, 5) == "BBBAA"


def test_concurrent_workers_each_get_a_different_job(jobs):
    expected = submit_jobs(jobs, "a", 4) + submit_jobs(jobs, "b", 4)
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda _: jobs.claim_next_job(), expected))
    assert sorted(claim.job_id for claim in claims) == sorted(expected)
