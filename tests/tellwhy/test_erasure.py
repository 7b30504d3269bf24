"""After a withdrawal, no file of the data directory contains the annotator's text."""

import io
import shutil
import sqlite3
import zipfile
from contextlib import closing

import httpx

from tests.studies import AnnotatorClient, write_study_file

ERASED_TEXT, KEPT_TEXT = "erase-this-remark", "keep-this-remark"


def contains_text(content, text):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return text.encode() in content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return any(contains_text(archive.read(name), text) for name in archive.namelist())


def find_files_with(home, text):
    return {path.name for path in home.rglob("*") if path.is_file() and contains_text(path.read_bytes(), text)}


def answer_study(code, http, text):
    annotator = AnnotatorClient(code, http)
    while annotator.step["kind"] != "done":
        has_remark = any(question["name"] == "remark" for question in annotator.step["questions"])
        annotator.submit_answer(**({"remark": text} if has_remark else {})).raise_for_status()
    return annotator


def test_withdrawal_leaves_no_copy_in_the_data_directory(seeded_installation):
    tellwhy, home = seeded_installation, seeded_installation.home
    questions = {"during": [{"name": "remark", "text": "Why?"}]}
    study_path = tellwhy.directory / "remarks.yaml"
    write_study_file(study_path, dataset={"sample": {"size": 4}}, name="remarks", questions=questions)
    tellwhy("study", "create", study_path)
    code = tellwhy("study", "open", "remarks").stdout.split("/join/")[-1].strip()
    tellwhy.serve()
    with httpx.Client(base_url=tellwhy.url) as http:
        withdrawing = answer_study(code, http, ERASED_TEXT)
        answer_study(code, http, KEPT_TEXT)
        tellwhy("export", "remarks", "--out", "report.xlsx")
        upgrade_backup = home / "backups/before-upgrade-2027-01-01-000000.zip"
        upgrade_backup.parent.mkdir()
        tellwhy("backup", upgrade_backup)
        # What a killed backup leaves behind.
        shutil.copy(upgrade_backup, home / ".0123abcd.study.zip")
        with zipfile.ZipFile(upgrade_backup) as archive:
            archive.extractall(home / "tmpab12cd34")
        assert {"tellwhy.sqlite3-wal", upgrade_backup.name} <= find_files_with(home, ERASED_TEXT)

        withdrawing.send_request("withdraw", {}).raise_for_status()

    assert find_files_with(home, ERASED_TEXT) == set()
    assert find_files_with(home, KEPT_TEXT) == {"tellwhy.sqlite3", upgrade_backup.name}
    with zipfile.ZipFile(upgrade_backup) as archive:
        database_path = archive.extract("tellwhy.sqlite3", tellwhy.directory / "extracted")
    with closing(sqlite3.connect(database_path)) as database:
        query = "SELECT state FROM annotation_annotator WHERE token = ?"
        assert database.execute(query, [withdrawing.token]).fetchall() == [("withdrawn",)]
