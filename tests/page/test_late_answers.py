"""An answer that belongs to an earlier state is never shown."""

from playwright.sync_api import expect

from tests.page.user import HOUSES, NEW_HOUSES, POWER


def drop(held):
    held.release()
    assert held.abandoned


def test_another_target_or_file_stops_the_fit(user, gate):
    user.start()
    user.set_options({"Method": "Ridge"})
    for change in (lambda: user.enter("Column to predict", "area"), lambda: user.choose(POWER)):
        fit = gate.hold("/ui/fit")
        user.press("Fit a model")
        fit.arrived()
        change()
        drop(fit)
    expect(user.field("Column to predict")).to_have_value("load")
    expect(user.page.locator("#model, .working")).to_have_count(0)


def test_the_columns_are_those_of_the_last_file(user, gate):
    user.visit()
    first = gate.hold("/ui/columns")
    user.choose(HOUSES)
    first.arrived()
    user.choose(POWER)
    user.sees("240 rows")
    drop(first)
    expect(user.field("Column to predict").locator("option")).to_have_text(["hour", "load"])


def test_leaving_cancels_a_comparison_and_typed_values_stay(user, gate, houses):
    user.start(POWER)
    user.set_options({"What to do": "Compare the methods", "Rounds of testing": "2"})
    for leave in (lambda: user.follow(houses["id"]), user.back):
        comparison = gate.hold("/ui/compare")
        user.press("Compare methods")
        comparison.arrived()
        leave()
        if leave != user.back:
            user.enter("area", "77")
        drop(comparison)
        user.sees("Predicting price")
        expect(user.field("area")).to_have_value("77")
        user.page.get_by_role("link", name="Your data").press("Enter")


def test_the_model_shown_is_the_one_in_the_address(user, gate, server, houses):
    power = server.api.fit(POWER.read_bytes())
    user.visit()
    slow = gate.hold(houses["id"])
    user.follow(houses["id"])
    slow.arrived()
    user.follow(power["id"])
    user.sees("Predicting load")
    drop(slow)
    assert user.model_id() == power["id"]

    user.follow("0" * 24)
    user.sees_problem("It may have been deleted")
    expect(user.button("Delete this model")).to_have_count(0)


def test_a_prediction_goes_when_its_row_or_file_changes(user, gate, houses):
    user.open(houses)
    user.predict({"area": "50"})
    user.enter("area", "60")
    expect(user.page.locator("#predicted")).to_have_count(0)
    row = gate.hold("/row$")
    user.press("Predict")
    row.arrived()
    user.enter("area", "70")
    drop(row)
    expect(user.page.locator("#predicted")).to_have_count(0)

    rows = gate.hold("/rows")
    user.choose(HOUSES, "Choose new rows")
    rows.arrived()
    user.choose(NEW_HOUSES, "Choose new rows")
    user.sees("3 rows predicted")
    drop(rows)
    user.sees("3 rows predicted")
