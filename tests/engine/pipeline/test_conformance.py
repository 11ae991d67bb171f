import runpy


def test_every_case_passes(shared, capsys):
    status = runpy.run_path(str(shared / "conformance/run_processing.py"))["main"]()
    assert status == 0, capsys.readouterr().out
