import sqlite3
import stat
import zipfile
from contextlib import closing

import pytest

from tests.processes import Installation
from tests.tellwhy.crowd import Crowd, read_stored_answers

REPLY_PATH = f"replies/ab/{'ab' * 32}.json"


@pytest.fixture
def target_installation(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("other"))
    yield installation
    installation.stop()


def export_report(tellwhy):
    for name in ("report.json", "answers.csv"):
        tellwhy("export", "rehearsed", "--out", name)
    return [(tellwhy.directory / name).read_text() for name in ("report.json", "answers.csv")]


def dump_database(tellwhy):
    with closing(sqlite3.connect(tellwhy.home / "tellwhy.sqlite3")) as database:
        return sorted(
            line for line in database.iterdump() if "django_migrations" not in line and "_sequence" not in line
        )


def test_live_backup_restores_annotator_progress(seeded_installation, seed_data, target_installation):
    (seeded_installation.home / REPLY_PATH).parent.mkdir(parents=True)
    (seeded_installation.home / REPLY_PATH).write_text("{}")
    seeded_installation.serve()
    with Crowd(seeded_installation, seed_data.code, retry_errors=False) as crowd:
        crowd.wait_for_answers(8)
        before = crowd.acknowledged.copy()
        seeded_installation("backup", "--out", "live.zip")

    target_installation("restore", seeded_installation.directory / "live.zip")

    assert before.items() <= read_stored_answers(target_installation).items() <= crowd.acknowledged.items()
    answers = "SELECT COUNT(*) FROM annotation_answer WHERE annotator_id = p.id"
    assert target_installation.execute_sql(f"SELECT id FROM annotation_annotator p WHERE position != ({answers})") == []
    assert (target_installation.home / REPLY_PATH).read_text() == "{}"
    assert stat.S_IMODE((seeded_installation.directory / "live.zip").stat().st_mode) == 0o600


def test_report_is_identical_after_postgresql_round_trip(
    seeded_installation, postgres, target_installation, tmp_path_factory
):
    seeded_installation("backup", "first.zip")
    target_installation.env["DATABASE_URL"] = postgres.create_database()
    target_installation("restore", seeded_installation.directory / "first.zip")
    target_installation("backup", "second.zip")
    third = Installation(tmp_path_factory.mktemp("third"))
    third("restore", target_installation.directory / "second.zip")

    assert export_report(seeded_installation) == export_report(target_installation) == export_report(third)
    assert "The database is not empty" in target_installation("restore", "second.zip", ok=False).stderr


def test_restore_copies_all_rows_and_cancels_running_jobs(seeded_installation, target_installation):
    seeded_installation.execute_sql("UPDATE jobs_job SET state = 'running'")
    seeded_installation("backup", "all.zip")
    target_installation("restore", seeded_installation.directory / "all.zip")

    assert target_installation.execute_sql("SELECT DISTINCT state FROM jobs_job") == [("cancelled",)]
    assert [line for line in dump_database(seeded_installation) if "jobs_job" not in line] == [
        line for line in dump_database(target_installation) if "jobs_job" not in line
    ]


def test_restore_refuses_nonempty_database(seeded_installation, seed_data):
    before = dump_database(seeded_installation)

    assert "is not empty" in seeded_installation("restore", seed_data.backup, ok=False).stderr
    assert "own files" in seeded_installation("backup", seeded_installation.home / "tellwhy.sqlite3", ok=False).stderr
    assert dump_database(seeded_installation) == before


def test_restore_refuses_corrupt_backup_and_ignores_unknown_members(tellwhy, seed_data):
    content_bytes = seed_data.backup.read_bytes()
    for name, content in {
        "cut.zip": content_bytes[:-100],
        "flipped.zip": content_bytes[:5000] + bytes(50) + content_bytes[5050:],
    }.items():
        (tellwhy.directory / name).write_bytes(content)
        assert f"{name} is not a complete Tellwhy backup" in tellwhy("restore", name, ok=False).stderr
    (traversal_path := tellwhy.directory / "strange.zip").write_bytes(content_bytes)
    with zipfile.ZipFile(traversal_path, "a") as archive:
        for name in ("replies/../secret-key", "secret-key"):
            archive.writestr(name, "known")

    assert "studies: 3" in tellwhy("restore", traversal_path).stdout
    assert (tellwhy.home / "secret-key").read_text() != "known"


def test_upgrade_writes_restorable_backup(seeded_installation, target_installation):
    seeded_installation.execute_sql("DROP TABLE django_session")
    seeded_installation.execute_sql("DELETE FROM django_migrations WHERE app = 'sessions'")

    assert "Upgrading the database" in seeded_installation("study", "status").stderr
    (backup,) = seeded_installation.home.glob("backups/before-upgrade-*.zip")
    with zipfile.ZipFile(backup) as archive:
        database_path = archive.extract("tellwhy.sqlite3", seeded_installation.directory / "extracted")
    with closing(sqlite3.connect(database_path)) as connection:
        table_names = {name for (name,) in connection.execute("SELECT name FROM sqlite_schema")}
    assert "django_migrations" in table_names and "django_session" not in table_names
    target_installation("restore", backup)
    assert dump_database(target_installation) == dump_database(seeded_installation)


def test_newer_database_is_refused(seeded_installation):
    seeded_installation.execute_sql(
        "INSERT INTO django_migrations (app, name, applied) VALUES ('jobs', '0099_future', '2030-01-01')"
    )

    assert "newer version" in seeded_installation("study", "status", ok=False).stderr


def test_command_checkpoints_wal_on_exit(seeded_installation):
    seeded_installation("user", "add", "ada")

    assert [path.name for path in seeded_installation.home.glob("tellwhy.sqlite3*")] == ["tellwhy.sqlite3"]


def test_backup_replaces_only_a_backup_of_the_same_installation(seeded_installation, target_installation):
    backup_path = seeded_installation.directory / "study.zip"
    for _ in range(2):
        seeded_installation("backup", backup_path)
    content = backup_path.read_bytes()

    assert "holds no Tellwhy installation" in target_installation("backup", backup_path, ok=False).stderr
    assert not target_installation.home.exists()
    target_installation("study", "status")  # Creates an empty database.
    assert "not a backup of the installation" in target_installation("backup", backup_path, ok=False).stderr
    assert backup_path.read_bytes() == content

    with zipfile.ZipFile(backup_path, "a") as archive:
        archive.comment = b""  # As release 1 wrote it.
    assert "not a backup of the installation" in target_installation("backup", backup_path, ok=False).stderr
    seeded_installation("backup", backup_path)
    backup_path.write_text("annotator,item")
    assert "not a backup of the installation" in seeded_installation("backup", backup_path, ok=False).stderr
