import itertools
import os
import shutil
from pathlib import Path

import pytest

import hkr
from hkr.cli.main import main
from hkr.cli.output import OutputFolder, output_file
from hkr.errors import InputError
from hkr.runs.folder import CHECKPOINT, SPLITS, check_usable, verify, writing_run

FORMAT_1 = Path(__file__).parent / "runs" / "format_1"
OWN_FILES = ("notes.txt", "figures/mine.png")


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def run(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1 / "table", tmp_path / "run"))
    (folder / "figures").mkdir()
    for name in (*OWN_FILES, "figures/levels.png"):
        (folder / name).write_text("old")
    return folder


def write_successor(folder, resume=False):
    with writing_run(folder, {"seed": 1}, resume=resume, overwrite=True) as work:
        for name in ("model.json", "model.safetensors", "metrics.json"):
            shutil.copy(FORMAT_1 / "wasserstein" / name, work)
        (work / SPLITS).write_text("{}")


@pytest.mark.parametrize("fault", [KeyboardInterrupt, InputError, OSError])
def test_a_run_stays_until_its_successor_is_whole(run, fault):
    before = snapshot(run)
    with pytest.raises(fault), writing_run(run, {"seed": 1}, resume=False, overwrite=True) as work:
        (work / CHECKPOINT).write_text("epoch 3")
        raise fault
    assert snapshot(run).items() >= before.items() and hkr.load(run).certifier.norm == "l2"

    write_successor(run, resume=True)
    after = snapshot(run)
    assert hkr.load(run).certifier.norm == "wasserstein" and after[CHECKPOINT] == b"epoch 3"
    assert {name for name in after if after[name] == before.get(name)} == set(OWN_FILES)
    assert "attacks.csv" not in after and not any(name.startswith(".") for name in after)


def test_a_kill_at_any_rename_leaves_the_old_run_or_the_new(run, tmp_path, monkeypatch):
    replace, seen = os.replace, set()
    for fatal in itertools.count():
        folder, calls = Path(shutil.copytree(run, tmp_path / str(fatal))), itertools.count()

        def killed(*arguments, calls=calls, fatal=fatal):
            if next(calls) == fatal:
                raise KeyboardInterrupt
            replace(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", killed)
            try:
                write_successor(folder)
                break
            except KeyboardInterrupt:
                pass
        verify(folder)
        seen.add(((folder / SPLITS).exists(), (folder / "attacks.csv").exists()))
        assert all((folder / name).exists() for name in OWN_FILES)
    assert seen == {(False, True), (True, False)}


def test_the_splits_are_sealed(run):
    write_successor(run)
    (run / SPLITS).write_text("[]")
    with pytest.raises(InputError, match=f"{SPLITS} was cut short or edited"):
        verify(run)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="lists open files as Linux does")
def test_no_open_file_is_deleted_or_renamed_as_windows_demands(run, tmp_path, monkeypatch):
    def as_on_windows(action):
        def guarded(*paths, **keywords):
            held = [Path(os.path.realpath(link)) for link in Path("/proc/self/fd").iterdir()]
            if not keywords.get("dir_fd") and any(p.is_relative_to(q) for p in held for q in paths):
                raise PermissionError(13, "The file is being used by another process", str(paths[-1]))
            return action(*paths, **keywords)

        return guarded

    for name in ("unlink", "replace"):
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    write_successor(tmp_path / "new")
    with (run / "metrics.json").open(), pytest.raises(InputError, match="Close that file"):
        write_successor(run)
    for folder in (tmp_path / "new", run):
        assert hkr.load(folder).certifier.norm == "wasserstein" and not list(folder.glob(".*"))


def test_a_run_never_writes_over_its_data(run, tmp_path):
    for out, source in ((run, run / "predictions.csv"), (tmp_path / "new", tmp_path)):
        with pytest.raises(InputError, match="the input"):
            check_usable(out, resume=False, overwrite=True, inputs=[source])
    check_usable(run, resume=False, overwrite=True, inputs=[run / "notes.txt"])


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_no_name_for_an_input_is_an_output(tmp_path, link):
    (folder := tmp_path / "images").mkdir()
    (file := tmp_path / "a.csv").write_text("x")
    link(file, tmp_path / "b.csv")
    link(file, folder / "c.csv")
    (folder / "circle").symlink_to(folder)
    names = [file, tmp_path / "b.csv", folder / ".." / "a.csv"]
    for out, source in itertools.product(names, [*names, folder]):
        with pytest.raises(InputError, match="would replace the input"):
            output_file(out, "", ".csv", True, inputs=[source])
    assert output_file(folder / "new.csv", "", ".csv", False, inputs=[folder]) == folder / "new.csv"
    with pytest.raises(InputError, match="lies in the input folder"):
        OutputFolder.checked(folder / "circle" / "results", "", [], True, [folder])


def test_commands_in_one_second_get_their_own_names(monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "now")
    assert len({output_file(None, "certify", ".csv", False, inputs=[]) for _ in range(5)}) == 5


@pytest.mark.parametrize("command", ["attack", "explain"])
def test_a_command_that_fails_keeps_its_earlier_results(run, tmp_path, monkeypatch, command):
    out = tmp_path / "out"
    arguments = [command, f"run={run}", f"input={FORMAT_1 / 'table.csv'}", "samples=2", "overwrite=true"]
    assert main([*arguments, f"out={out}"]) == 0
    before = snapshot(out)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(f"hkr.cli.{command}.draw_{command.replace('explain', 'explanations')}", interrupt)
    assert main([*arguments, f"out={out}", "seed=1"]) == main([*arguments, f"out={tmp_path / 'new'}"]) == 130
    assert snapshot(out) == before and not (tmp_path / "new").exists()


def test_a_path_that_cannot_be_used_is_a_refusal(run, tmp_path, capsys):
    (tmp_path / "file").touch()
    arguments = ["explain", f"run={run}", f"input={FORMAT_1 / 'table.csv'}"]
    (tmp_path / "circle").symlink_to("circle")
    for out in ("circle", "file/below", "x" * 300):
        assert main([*arguments, f"out={tmp_path / out}"]) == 2
        assert len(capsys.readouterr().err.splitlines()) == 1


def test_two_processes_never_write_in_one_folder(tmp_path):
    first, second = (writing_run(tmp_path, {}, resume=True, overwrite=False) for _ in range(2))
    with pytest.raises(InputError, match="Another process"), first, second:
        pass


def test_opening_a_strangers_run_moves_nothing_outside_it(run, tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "model.json").write_text("mine")
    (waiting := run / ".partial-whole/new/run/elsewhere").mkdir(parents=True)
    (waiting / "planted").touch()
    (run / ".partial-whole/stale.txt").write_text("../home/model.json")
    for link in ("elsewhere", ".partial-whole/new/linked"):
        (run / link).symlink_to(home)
    verify(run)
    assert snapshot(home) == {"model.json": b"mine"}
