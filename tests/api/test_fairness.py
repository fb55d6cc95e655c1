from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from tests.api.projects import import_model
from tests.support.flows import RECORD, parse_response

BATCH_COUNT = 20


def test_a_request_overtakes_the_queued_batches_of_another_project(client, populated_project):
    import_model(client, "ward", populated_project.file)
    small = {"model": "ward", "records": [RECORD] * 100}
    batch = {"model": "ward", "records": [{"age": 50}] * 100, "draws": 20}
    parse_response(client.post("/impute", json=small))  # loads the model
    with ThreadPoolExecutor(BATCH_COUNT) as pool:
        batches = [
            pool.submit(populated_project.client.post, "/impute", json=batch)
            for _ in range(BATCH_COUNT)
        ]
        wait(batches, return_when=FIRST_COMPLETED)
        parse_response(client.post("/impute", json=small))
        unfinished_count = sum(not future.done() for future in batches)
    assert {future.result().status_code for future in batches} == {200}
    # In order of arrival, only the three batches on the other threads could be left.
    assert unfinished_count > 4
