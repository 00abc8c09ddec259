"""Retention reaches every copy, and never the records that another config keeps."""

import asyncio
import os
import time
from pathlib import Path

import pytest

from agent.cli.database import adopt_data
from agent.config import load_config
from agent.doctor.kept_data import check_kept_data
from agent.knowledge.index import Index
from agent.launcher import Scope, running_config
from agent.launcher.clean_up import clean_up_once, delete_old_data
from agent.paths import data_dir, write_private
from agent.speaking.phrase_files import phrase_folder
from agent.storage import transfer
from tests.support.processes import eventually
from tests.support.released import change, count, restore

DAY = 24 * 3600


@pytest.fixture
def clean_up(configure, tmp_path):
    def clean_up(folder=".", retention="30d"):
        (tmp_path / folder).mkdir(exist_ok=True)
        os.chdir(tmp_path / folder)
        configure(top={"records": {"retention": retention}})
        clean_up_once(load_config(), 30)

    return clean_up


def doctor():
    return "\n".join(finding.detail for finding in asyncio.run(check_kept_data(30)))


def test_a_worker_with_no_web_server_deletes_old_records(configure):
    restore(data_dir(), 1)
    configure()
    with running_config(load_config(), Scope(speech=True)):
        assert eventually(lambda: count(data_dir()) == 0)


def test_of_two_configs_with_one_database_the_longer_retention_counts(clean_up):
    restore(data_dir(), 1)
    clean_up("a", "off")
    clean_up("b")
    assert count(data_dir()) == 2
    assert "project 1 are kept longer" in doctor()
    clean_up("a")
    assert (count(data_dir()), doctor()) == (0, "")


def test_a_project_that_no_config_has_named_is_kept_until_it_is_claimed(clean_up):
    restore(data_dir(), 1)
    change(data_dir(), "UPDATE calls SET project = 'clinic' WHERE id = 'room'")
    clean_up()
    assert count(data_dir()) == count(data_dir(), "turns") == 1
    assert "no config names project clinic" in doctor()
    adopt_data()
    clean_up(retention="off")
    assert count(data_dir()) == 1
    clean_up()  # a project that has left the config follows its retention
    assert count(data_dir()) == 0


def test_a_command_with_no_config_file_deletes_no_shared_record(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    restore(data_dir(), 1)
    clean_up_once(load_config(), 30)
    assert count(data_dir()) == 2


def test_damaged_files_expire_as_what_they_hold_would(clean_up):
    restore(data_dir(), 1)

    def damaged(name, days, suffix=""):
        when = int((time.time() - days * DAY) * 1000)
        (file := data_dir() / f"{name}.damaged-{when}.sqlite{suffix}").touch()
        return file

    kept = {damaged("conversations", 0.5), damaged("records", 29)}
    old = {damaged("records", 31), damaged("records", 31, "-wal")}
    damaged("conversations", 2)
    clean_up(retention="off")
    assert set(data_dir().glob("*.damaged-*")) == kept | old
    clean_up()
    assert set(data_dir().glob("*.damaged-*")) == kept
    assert all(str(file) in doctor() for file in kept)


def test_unused_indexes_phrases_and_faces_are_deleted(configure):
    configure(knowledge="documents")
    config = load_config()
    index, old_index = Index(Path("documents")).path, Index(Path("gone")).path
    phrase, old_phrase = phrase_folder(config.project()) / "a.pcm", f"phrases/{'0' * 16}/a.pcm"
    face, old_face = (data_dir() / "faces" / f"{digit * 32}.webp" for digit in "12")
    users_own = data_dir() / "knowledge" / "hours.md"
    for file in (phrase, old_phrase := data_dir() / old_phrase, face, old_face, users_own):
        write_private(file, b"")
    asyncio.run(delete_old_data(config, faces={face}))
    assert all(str(file.parent) in doctor() for file in (old_index, old_phrase, old_face))

    for file in data_dir().rglob("*"):
        os.utime(file, (time.time() - 8 * DAY,) * 2)
    asyncio.run(delete_old_data(config, faces={face}))
    assert all(file.exists() for file in (index, phrase, face, users_own))
    assert not any(file.exists() for file in (old_index, old_phrase.parent, old_face))


@pytest.mark.slow
def test_the_files_left_by_copy_to_postgres_expire_too(clean_up, postgres_url, monkeypatch):
    restore(data_dir(), 1)
    transfer.copy(transfer.sqlite_in(data_dir()), transfer.postgres_at(postgres_url))
    monkeypatch.setenv("NEVERMUTE_DATABASE_URL", postgres_url)
    clean_up()
    assert count(data_dir()) == count(data_dir(), "messages", "conversations") == 0
    assert "records.sqlite is from before PostgreSQL" in doctor()
