"""Locators and user actions for the console."""

from playwright.sync_api import expect


def submit_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def sign_in(page, key, route=""):
    page.goto(f"/#/{route}")
    submit_key(page, key)
    expect(get_button(page, "Sign out")).to_be_visible()


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def get_card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def get_labelled(scope, label):
    return scope.get_by_label(label, exact=True)


def drop_file(page, name, content):
    files = page.evaluate_handle(
        """([name, bytes]) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([new Uint8Array(bytes)], name));
          return transfer;
        }""",
        [name, list(content)],
    )
    page.get_by_text("Drop a file here").dispatch_event("drop", {"dataTransfer": files})


def store_file(page, name, content):
    drop_file(page, name, content)
    get_button(page, "Store the dataset").click()


def fill_record(page, field_values):
    """Enter `field_values`, submit the form and return the result from the response."""
    for name, value in field_values.items():
        get_labelled(get_card(page, "Record"), name).fill(str(value))
    with page.expect_response("**/impute") as response_info:
        page.keyboard.press("Enter")
    expect(get_card(page, "Filled values")).to_be_visible()
    return response_info.value.json()["results"][0]


def select_filled_field(page, name):
    page.locator(".filled-value").filter(has=page.get_by_title(name, exact=True)).click()
    return get_card(page, f"How {name} was filled")
