from agent.worker import _Handout


def test_a_call_starts_although_temporary_files_were_swept_away(configure, tmp_path):
    configure(name="Guide")
    assert _Handout(tmp_path / "gone" / "config").take().project().name == "Guide"
