"""The families of checks that fail name the fault."""

from ebbline_router.diagnosis import describe_sole_candidate, diagnose


def test_no_fault_is_named_while_a_family_gives_no_evidence():
    states = [("uniqueness", "fail"), ("reconciliation", "fail"), ("distribution", "unknown"), ("validity", "pass")]
    diagnosis = diagnose(states)
    assert (diagnosis["fault"], diagnosis["candidates"]) == (None, ["events delivered twice", "a re-run appended"])
    assert diagnosis["missing"] == ["completeness", "freshness", "distribution"]
    assert describe_sole_candidate(diagnosis, None) == ""
    assert diagnose(states, ["fewer_rows"])["candidates"] != diagnosis["candidates"]


def test_a_set_that_no_fault_fits_may_be_two():
    passed = [(family, "pass") for family in ("completeness", "freshness", "distribution")]
    diagnosis = diagnose([*passed, *((family, "fail") for family in ("uniqueness", "validity", "reconciliation"))])
    assert diagnosis["candidates"] == ["events delivered twice with a number arrived as text"]
    assert diagnosis["candidates"][0] in diagnosis["summary"]
