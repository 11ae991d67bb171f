import runpy


def test_the_cases_of_the_ppl_reference(shared):
    runner = runpy.run_path(str(shared / "conformance" / "run_ppl.py"))
    assert runner["main"]() == 0
