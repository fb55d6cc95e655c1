import asyncio

from kinfill.services.serving.coalescing import MAX_GROUP_SIZE, Coalescer


def submit_concurrently(run_group, keys):
    async def submit_all():
        coalescer = Coalescer(run_group)
        calls = [coalescer.submit_item(key, index) for index, key in enumerate(keys)]
        return await asyncio.gather(*calls)

    return asyncio.run(submit_all())


def test_items_with_one_key_share_a_call_of_bounded_size():
    sizes = []

    def run_group(key, items):
        sizes.append((key, len(items)))
        return [f"{key}{item}" for item in items]

    keys = "b" + "a" * (MAX_GROUP_SIZE + 2) + "b"
    results = submit_concurrently(run_group, keys)
    assert results == [f"{key}{index}" for index, key in enumerate(keys)]
    assert sizes == [("b", 2), ("a", MAX_GROUP_SIZE), ("a", 2)]


def test_a_call_that_raises_leaves_only_its_own_group_without_results():
    results = submit_concurrently(lambda key, items: [1 / key for _ in items], [0, 2, 0])
    assert results == [None, 0.5, None]
