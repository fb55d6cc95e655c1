import time


def wait_until(condition, description, seconds=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    delay = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(delay)
        delay = min(2 * delay, 0.05)
    return value
