"""From a file to a model: columns, options, and errors with their fixes."""

from playwright.sync_api import expect

from tests.page.user import HOUSES, POWER

MIXED = "id,zip,when,note,y\n" + "".join(
    f"{i},{100 + i % 3},{1 + i % 12:02}/0{1 + i % 5}/2024,{'ab'[i % 2]},{i + 5 * (i % 3)}.5\n"
    for i in range(30)
)


def stored(server, model_id):
    return server.api.read({"id": model_id})


def test_columns_are_read_as_the_user_says_through_a_change_of_reading(user, server):
    user.start(user.file("mixed.csv", MIXED))
    expect(user.field("id")).to_have_value("exclude")
    user.sees("It is an identifier")
    chosen = {"id": "Number", "zip": "Category", "when": "Date", "note": "Left out"}
    for column, kind in chosen.items():
        user.enter(column, kind)
    user.press("Fit a model")
    user.sees_problem("Set “Date format”", beside="when")

    user.unfold("How the file is read")
    user.enter("Also means empty", "-999")
    user.field("Also means empty").press("Tab")
    user.settle()
    for column, kind in chosen.items():
        expect(user.field(column).locator(":checked")).to_have_text(kind)
    user.press("Fit a model")
    user.page.get_by_role("alert").get_by_role("button", name="Day first").press("Enter")
    model = stored(server, user.model_id())
    assert model["params"]["date_format"] == "%d/%m/%Y"
    assert model["features"] == ["id", "zip", "when"]
    assert model["params"]["categorical"] == ["zip"]


def test_the_columns_shown_are_those_that_the_method_will_use(user, server):
    rows = (f"2024-01-{1 + i:02},{i % 7},{i + i % 7}" for i in range(28))
    user.start(user.file("days.csv", "\n".join(["day,x,y", *rows])))
    expect(user.field("day")).to_have_value("dates")
    user.set_options({"Method": "Ridge"})
    expect(user.field("day")).to_have_value("exclude")
    assert stored(server, user.fit())["features"] == ["x"]


def test_a_new_file_is_a_fresh_start(user, gate):
    user.start(user.file("commas.csv", "area;load\n1,5;2\n2,5;3\n4;7\n"))
    user.set_options({"Method": "Lasso", "Penalty (λ)": "3", "area": "Category"})
    user.unfold("How the file is read")
    user.enter("Decimal mark", "Comma (1,5)")
    user.sees("2 set", "#expert summary")
    user.choose(HOUSES)
    user.sees("120 rows")
    user.fit()
    assert gate.sent("/ui/fit") == [{"method": ["auto"], "target": ["price"]}]


def test_a_double_click_sends_one_fit(user, gate):
    user.start(POWER)
    user.set_options({"Method": "Ridge"})
    fit = gate.hold("/ui/fit")
    user.button("Fit a model").dblclick()
    fit.arrived()
    user.press("Cancel")
    fit.release()
    assert fit.abandoned
    assert len(gate.sent("/ui/fit")) == 1


def test_a_list_may_be_typed_with_commas_unless_it_could_be_one_number(user, server):
    user.start(POWER)
    user.set_options({"Method": "Local lines (lwlr)", "Width (k)": "0,5"})
    user.press("Fit a model")
    user.sees_problem("Write 0.5 for one, or 0; 5 for two", beside="Width (k)")
    user.enter("Width (k)", "0.2,0.5,3")
    expect(user.page.get_by_role("alert")).to_have_count(0)
    path = server.api.read({"id": user.fit()}, "path")
    assert sorted(path["values"]) == [0.2, 0.5, 3]


def test_an_error_opens_the_options_and_stands_by_its_field(user):
    user.start()
    user.set_options({"Method": "Ridge", "Penalty (λ)": "-1"})
    user.page.locator("#expert summary").press("Enter")
    user.press("Fit a model")
    user.sees_problem("“Penalty (λ)” should be greater than or equal to 0", beside="Penalty (λ)")


def test_a_button_fixes_what_an_error_advises(user, server):
    rows = (f"{'unknown' if i == 7 else i * i % 31 + 0.5},{i},{2 * i},{i % 4}" for i in range(40))
    user.start(user.file("slip.csv", "\n".join(["depth,a,twice,y", *rows])))
    user.set_options({"Method": "Least squares (ols)"})
    user.press("Fit a model")
    user.sees_problem("Row 8 of 'depth' is 'unknown'", beside="depth")
    user.press("Treat “unknown” as empty")
    user.press("Leave out the columns that repeat others")
    model = stored(server, user.model_id())
    assert (model["coefficients"][-1], model["rows_dropped"]) == (0, 1)


def test_a_formula_names_the_target(user, server):
    user.start()
    user.set_options({"Method": "Least squares (ols)", "Formula": "log(area) ~ rooms + + "})
    expect(user.field("Column to predict")).to_be_disabled()
    user.press("Fit a model")
    user.sees_problem("ormula", beside="Formula")
    user.enter("Formula", "log(area) ~ rooms + age")
    model = stored(server, user.fit())
    assert (model["target"], model["terms"]) == ("area", ["rooms", "age"])


def test_columns_that_cannot_be_used_are_left_out_and_say_why(user, server):
    rows = (f"{i},{i % 2},{i % 7},{i * i % 11}" for i in range(20))
    user.start(user.file("twice.csv", "\n".join(["q,q,x,y", *rows])))
    user.sees("Another column has its name")
    assert stored(server, user.fit())["features"] == ["x"]

    user.back()
    user.choose(user.file("empty.csv", ""))
    user.sees_problem("This file is empty")
    expect(user.button("Fit a model")).to_be_hidden()
