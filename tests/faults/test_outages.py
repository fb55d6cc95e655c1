import signal
import time

from kinfill.services.jobs.broker import QUEUE, Broker
from tests.support.flows import RECORD, build_patients_csv, impute_record, parse_response
from tests.support.processes import Server, is_ready
from tests.support.waiting import wait_until


def assert_still_imputes(client, cluster):
    assert impute_record(client, "steady", draws=5)["results"] == cluster.expected


def test_a_job_submitted_while_redis_is_down_waits(cluster):
    cluster.redis.stop()
    job = cluster.submit("redis-down")
    assert_still_imputes(cluster.client, cluster)
    assert is_ready(cluster.client)
    assert parse_response(cluster.client.get(f"/jobs/{job}"))["status"] == "queued"
    cluster.redis.start()
    cluster.assert_trained_once("redis-down", job)


def test_a_job_submitted_while_redis_is_frozen_waits(cluster):
    cluster.redis.process.send_signal(signal.SIGSTOP)
    job = cluster.submit("redis-frozen")
    assert_still_imputes(cluster.client, cluster)
    assert is_ready(cluster.client)
    time.sleep(2)  # past the publisher's timeout
    cluster.redis.process.send_signal(signal.SIGCONT)
    cluster.assert_trained_once("redis-frozen", job)


def test_jobs_survive_a_wiped_redis(cluster):
    running = cluster.submit("wiped-running")
    fit = cluster.suspend_job_process(running)
    queued = cluster.submit("wiped-queued")
    wait_until(lambda: cluster.redis.client.llen(QUEUE), "the message")
    cluster.redis.client.flushall()
    fit.resume()
    cluster.assert_trained_once("wiped-running", running)
    cluster.assert_trained_once("wiped-queued", queued)


def test_duplicate_and_stray_messages_run_a_job_once(cluster):
    job = cluster.submit("doubled")
    broker = Broker(cluster.redis.url)
    broker.publish_jobs([job, "job_unknown"] * 5)
    broker.close()
    cluster.assert_trained_once("doubled", job)
    wait_until(lambda: not cluster.redis.client.llen(QUEUE), "the messages to be taken")
    assert len(cluster.list_events("Job started.", job)) == 1


def test_a_read_only_primary_answers_503_and_loses_no_job(cluster):
    def set_read_only(value):
        with cluster.postgres.connect() as connection:
            connection.execute("SET default_transaction_read_only = off")
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            connection.execute("SELECT pg_reload_conf()")

    def create_key():
        return cluster.client.post("/keys", json={"name": "during a failover"})

    running = cluster.submit("read-only")
    fit = cluster.suspend_job_process(running)
    set_read_only("on")
    try:
        wait_until(lambda: create_key().status_code != 201, "the reload")
        fit.resume()
        for response in (create_key(), cluster.client.post("/datasets", content=b"a\n1\n")):
            assert parse_response(response, 503)["code"] == "database_read_only"
            assert int(response.headers["Retry-After"]) > 0
        assert_still_imputes(cluster.client, cluster)
        for path in ("/datasets", "/audit", "/metrics", "/health/ready"):
            assert cluster.client.get(path).status_code == 200
    finally:
        set_read_only("off")
    cluster.assert_trained_once("read-only", running)


def test_a_frozen_postgresql_holds_up_neither_responses_nor_shutdown(cluster):
    server = cluster.register_resource(
        Server(cluster.directory, **cluster.settings, drain_seconds=1)
    )
    assert_still_imputes(server.wait_until_ready().client, cluster)
    with cluster.postgres.freeze_processes():
        assert server.client.get("/datasets").status_code == 503
        assert_still_imputes(server.client, cluster)
        server.process.terminate()
        wait_until(lambda: server.process.poll() is not None, "the API to end")


def test_a_postgresql_crash_loses_no_job_and_cached_models_respond_for_a_while(cluster):
    impatient = cluster.register_resource(
        Server(cluster.directory, **cluster.settings, database_grace_seconds=3)
    )
    assert_still_imputes(impatient.wait_until_ready().client, cluster)
    assert_still_imputes(cluster.client, cluster)
    running = cluster.submit("crash-running")
    fit = cluster.suspend_job_process(running)
    queued = cluster.submit("crash-queued")

    def impute_with_timeout():
        return impatient.client.post("/impute", json={"model": "steady", "records": [RECORD]})

    cluster.postgres.stop()
    try:
        fit.resume()
        wait_until(lambda: impute_with_timeout().status_code != 200, "the grace to run out")
        for raised in (
            impute_with_timeout(),
            cluster.client.get("/datasets"),
            cluster.client.post("/datasets", content=build_patients_csv()),
            cluster.client.post("/models", json={"name": "no", "dataset": cluster.dataset}),
        ):
            assert raised.status_code == 503, raised.text
            assert int(raised.headers["Retry-After"]) > 0
        assert_still_imputes(cluster.client, cluster)
        assert cluster.client.get("/health/live").is_success
    finally:
        cluster.postgres.start()

    wait_until(lambda: impute_with_timeout().status_code == 200, "answers to resume")
    impatient.close()
    cluster.assert_trained_once("crash-running", running)
    cluster.assert_trained_once("crash-queued", queued)
    assert cluster.client.get("/models/no").status_code == 404
