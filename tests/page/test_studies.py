"""Comparisons, bias and variance, and local lines at three widths."""

from playwright.sync_api import expect

from tests.page.user import POWER, number

COMPARE, CURVE = "Compare the methods", "Draw bias and variance"


def test_any_row_of_a_comparison_is_kept_as_it_was_compared(user, server):
    user.start(POWER)
    user.set_options({"What to do": COMPARE, "Rounds of testing": "3"})
    user.press("Compare methods")
    user.sees("Predicting load in power.csv")
    compared = server.api.call("/v1/compare", POWER.read_bytes(), folds=3)["results"]
    local = next(result for result in compared if result["method"] == "lwlr")
    row = user.page.locator(".ranking li", has_text="lwlr")
    assert abs(number(row.locator(".figure strong").inner_text()) - local["cv_mse"] ** 0.5) < 0.01
    user.press("Keep Local lines (lwlr) as a model")
    kept = server.api.read({"id": user.model_id()})
    assert kept["method"] == "lwlr"
    assert kept["params"].items() >= (local["params"] | {"folds": 3}).items()


def test_what_is_visible_applies_and_nothing_else(user, gate):
    user.start(POWER)
    user.set_options({"Method": "Local lines (lwlr)", "Width (k)": "0.3 1 4"})
    user.set_options({"Include a constant": "No", "Rounds of testing": "2", "What to do": COMPARE})
    expect(user.field("Width (k)")).to_have_count(0)
    user.press("Compare methods")
    user.sees("Include a constant: No", ".ranking")
    shared = {"intercept": ["false"], "target": ["load"]}
    assert gate.sent("/ui/compare") == [shared | {"folds": ["2"]}]

    user.back()
    user.set_options({"What to do": "Show local lines at three widths"})
    expect(user.field("Rounds of testing")).to_have_count(0)
    expect(user.field("Width (k)")).to_have_value("0.3 1 4")
    user.press("Show three widths")
    expect(user.page.locator("figcaption strong")).to_have_text(["Width 0.3", "Width 1", "Width 4"])
    assert gate.sent("/ui/local") == [shared | {"k": ["0.3 1 4"], "method": ["lwlr"]}]

    # Back and forward bring each study again, without another request.
    user.page.evaluate("history.back()")
    user.sees("Column to predict")
    user.page.evaluate("history.forward()")
    user.sees("Local lines at three widths", "h1:visible")
    assert len(gate.sent("/ui/local")) == 1


def test_the_curve_says_what_it_draws_or_why_it_cannot(user):
    user.start(POWER)
    user.set_options({"What to do": CURVE, "Method": "Least squares (ols)", "Refits": "5"})
    user.press(CURVE)
    user.sees_problem("“Least squares (ols)” has no such setting", beside="Method")
    user.enter("Method", "Principal components (pcr)")
    user.press(CURVE)
    user.sees_problem("“Components” can take only one value", beside="Method")
    user.press("Use Ridge")
    user.sees("Bias and variance: Ridge", "h1:visible")

    first = user.page.url
    user.page.get_by_role("link", name="Change the set-up").press("Enter")
    user.enter("Method", "Lasso")
    user.press(CURVE)
    user.sees("Bias and variance: Lasso", "h1:visible")
    user.page.evaluate("history.go(-2)")
    user.sees("Bias and variance: Ridge", "h1:visible")
    assert user.page.url == first
    user.page.reload()
    user.sees_problem("a study lasts until its tab is reloaded")
