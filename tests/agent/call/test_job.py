from agent.call.job import current_config
from agent.config import last_good


def test_a_call_starts_although_temporary_files_were_swept_away(configure, tmp_path, monkeypatch):
    configure(name="Guide")
    monkeypatch.setenv(last_good.LAST_GOOD_FILE, str(tmp_path / "gone" / "config"))
    assert current_config().project().name == "Guide"
