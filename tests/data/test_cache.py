import gc
import os
import time

import pytest

from spanbert_fast import InputError
from spanbert_fast.data.cache import store_of_files
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.eviction import evict
from tests.support.stores import documents_of

DAY = 24 * 3600


@pytest.fixture
def cached(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANBERT_FAST_CACHE", str(tmp_path / "cache"))

    def cached(name):
        if not (path := tmp_path / f"{name}.txt").exists():
            path.write_text("the old mill " * 1000)
        store = store_of_files([path], tokenizer, TextConfig())
        evict()
        return store

    return cached


def last_used(folder, days_ago):
    os.utime(folder.parent, (time.time() - days_ago * DAY,) * 2)


def test_a_store_goes_with_its_text_or_after_a_month_unused(cached, tmp_path):
    orphaned, old, recent = (cached(name).folder for name in "abc")
    (tmp_path / "a.txt").unlink()
    last_used(old, 31)
    last_used(recent, 29)
    cached("d")
    assert [folder.exists() for folder in (orphaned, old, recent)] == [False, False, True]


def test_over_the_cap_the_least_recently_used_go(cached, monkeypatch):
    folders = [cached(name).folder for name in "abc"]
    for folder, days_ago in zip(folders, (3, 2, 1), strict=True):
        last_used(folder, days_ago)
    size = sum(path.stat().st_size for path in folders[0].rglob("*") if path.is_file())
    monkeypatch.setenv("SPANBERT_FAST_CACHE_GB", str(2.5 * size / 1e9))
    cached("a")
    assert [folder.exists() for folder in folders] == [True, False, True]


def test_a_store_stays_while_it_is_in_use(cached, monkeypatch, tmp_path):
    monkeypatch.setenv("SPANBERT_FAST_CACHE_GB", "0")
    store = cached("a")
    folder = store.folder
    (tmp_path / "a.txt").unlink()
    cached("b")
    assert folder.exists() and len(documents_of(store)[0]) == 3000
    del store
    folder.parent.with_suffix(".reader-of-a-killed-run").touch()
    cached("b")
    assert not list(folder.parents[1].glob(f"{folder.parent.name}.[rs]*")) and not folder.parent.exists()


def test_a_cap_that_is_no_number_is_refused(cached, monkeypatch):
    monkeypatch.setenv("SPANBERT_FAST_CACHE_GB", "5G")
    with pytest.raises(InputError, match="SPANBERT_FAST_CACHE_GB is '5G'"):
        cached("a")


def test_a_run_s_stores_do_not_evict_each_other(train, corpus_file, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANBERT_FAST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SPANBERT_FAST_CACHE_GB", "0")
    (tmp_path / "held.txt").write_text("the old mill " * 100)
    written = []
    for name in ("first", "second"):
        train(name, data=[corpus_file], val_data=[tmp_path / "held.txt"], steps=1)
        gc.collect()
        written.append(sorted(path.stat().st_mtime_ns for path in tmp_path.glob("cache/stores/*/*/tokens*")))
    assert len(written[0]) == 2 and written[0] == written[1]
